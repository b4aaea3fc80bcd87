# Lists the rows of a sweep, whose names say what was drawn. PERF is the program.
execute_process(COMMAND ${EMULATOR} ${PERF} --workload sweep --sweep-count 500 --methods ropewalk
                        --benchmark_list_tests=true
                OUTPUT_VARIABLE rows COMMAND_ERROR_IS_FATAL ANY)

# Each of these must be in some row. Those with several words must come together, in that order.
set(features
  vllm_fp8 vllm_int8 flashinfer_e4m3 flashinfer_e5m2 nvfp4 nvfp4_swizzled mxfp4 mxfp8
  deepseek_v32_no_rope deepseek_v4 deepseek_v41_fp8 deepseek_v41_fp4 deepseek_indexer
  deepseek_indexer_fp4 deepseek_fp8 x_packed_transposed
  unit_offset_norm weights_per_head weights_none v_norm
  "layer_norm after_rotation" "layer_norm bias" "across_heads after_rotation" "across_heads e4m3"
  "position_scale page_lists" "prefill page_lists" "decode page_lists" "batched gap[1-9]"
  "batched norm" "norm grid" "batched grid" "left norm"
  "shift_keys e4m3" "shift_keys entry" "gather_kv_cache entry" "gather_kv_cache [a-z]+fp4"
  "copy_pages hnd" "apply_rope_backward across_heads" "apply_rope_backward batched"
  apply_hadamard sum_squares "across_heads sums" "unrotated_q[0-9]+" v_out q_nvfp4 q_factors
  "rope_and_cache hadamard[0-9]+" "value_hadamard[0-9]+")
foreach(feature IN LISTS features)
  string(REPLACE " " "[+]([^/]*[+])?" words "${feature}")
  if(NOT rows MATCHES "[:+]${words}[+/]")
    message(SEND_ERROR "The sweep draws no call with: ${feature}")
  endif()
endforeach()

# Only whole pages can be copied, so those calls' tokens may be round.
string(REGEX REPLACE "sweep/[0-9]+:copy_pages[^\n]*" "" rows "${rows}")
string(REGEX MATCHALL "/T[0-9]+/" counts "${rows}")
list(REMOVE_DUPLICATES counts)
list(TRANSFORM counts REPLACE "[^0-9]" "")
foreach(tokens IN LISTS counts)
  math(EXPR rest "${tokens} % 8")
  if(rest EQUAL 0)
    message(SEND_ERROR "The sweep draws a round count of tokens, ${tokens}")
  endif()
endforeach()
foreach(length "1[0-9]" "[45][0-9][0-9]" "8[12][0-9][0-9]")
  if(NOT rows MATCHES "/T${length}/")
    message(SEND_ERROR "The sweep draws no count of tokens like ${length}")
  endif()
endforeach()
