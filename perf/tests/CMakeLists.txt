set(briefly --samples 1 --max-sets 2)
set(with_yardsticks --methods ropewalk,plain-copy,ceiling)

# A wrong result fails the run.
add_test(NAME perf_checks_every_method
         COMMAND ropewalk_perf ${briefly} --quick --batch-size 2 --seq-len 3 --num-heads 4
                 --head-size 64 --profile --workload
                 multi_lora,decode_write,partial_rope,mla_concat,gqa_layer,mla_layer,layer,device_functions)
add_test(NAME perf_checks_the_models
         COMMAND ropewalk_perf ${briefly} ${with_yardsticks} --workload models --seq-len 19)
add_test(NAME perf_checks_a_sweep
         COMMAND ropewalk_perf ${briefly} ${with_yardsticks} --workload sweep --sweep-count 80
                 --quick)
add_test(NAME perf_sweeps_every_feature
         COMMAND ${CMAKE_COMMAND} -DPERF=$<TARGET_FILE:ropewalk_perf>
                 "-DEMULATOR=${CMAKE_CROSSCOMPILING_EMULATOR}"
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/SweepsEveryFeature.cmake)
add_test(NAME perf_saves_and_compares_runs
         COMMAND ${CMAKE_COMMAND} -DPERF=$<TARGET_FILE:ropewalk_perf>
                 "-DEMULATOR=${CMAKE_CROSSCOMPILING_EMULATOR}"
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/SavesAndComparesRuns.cmake)

# expect_output(NAME REGEX ARGUMENT...)
function(expect_output name regex)
  add_test(NAME perf_${name} COMMAND ropewalk_perf ${ARGN})
  set_tests_properties(perf_${name} PROPERTIES PASS_REGULAR_EXPRESSION "${regex}")
endfunction()

# expect_from_cases(NAME REGEX JSON)
function(expect_from_cases name regex json)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${name}.json)
  file(WRITE ${file} "${json}")
  expect_output(${name} "${regex}" ${briefly} ${with_yardsticks} --cases ${file})
endfunction()

expect_output(names_a_bad_option "--rotary-dim needs to be at most --head-size"
              --head-size 16 --rotary-dim 32)
expect_output(names_a_bad_workload "'modles' is not one of multi_lora" --workload modles)
expect_output(names_a_missing_file "absent.json: it cannot be read" --cases absent.json)
expect_output(names_a_bad_overlap "--overlap: early not in" --overlap early)
expect_output(records_the_overlap "overlap +early_loads.*none failed"
              ${briefly} ${with_yardsticks} --workload gqa_layer --seq-len 2 --overlap early_loads)
expect_output(filters_its_rows "partial_rope/T2/.*ceiling.* 0 results matched"
              ${briefly} ${with_yardsticks} --quick --batch-size 1 --seq-len 2
              --benchmark_filter=partial_rope.*/ceiling)

set(start [=[{"workload": "mine", "defaults": {"seq_len": [5], "q_heads": 2, "head_size": 64},
              "cases": []=])
set(one "[0-9.]+. [0-9.]+ .1.")  # A cell of the summary that has one call.
expect_from_cases(summarises_a_case_file
  "\nmine +${one} +- +- +- +plain copy\nmine, apart +${one} +- +- +- +ceiling\n.*2 results matched"
  "${start}{\"operation\": \"apply_rope\", \"yardstick\": \"plain_copy\"},
           {\"operation\": \"apply_rope\", \"yardstick\": \"plain_copy\", \"rotary_dim\": 16}]}")
set(each_length [=["yardstick": "plain_copy", "seq_len": [5, 257, 2049], "group"]=])
set(two "[0-9.]+. [0-9.]+ .2.")
expect_from_cases(keeps_lengths_and_groups_apart
  "\nmine, a +${one} +- +${one} +${one} .*\nmine, b +- +${one} +${one} +${one} .*\nmine, all +${one} +${one} +${two} +${two} "
  "${start}{\"name\": \"a\", \"operation\": \"apply_rope\", ${each_length}: \"a\"},
           {\"name\": \"b\", \"operation\": \"apply_rope_backward\", ${each_length}: \"b\"}]}")
expect_from_cases(names_an_entrys_shape "case 1: deepseek_v4 needs kv_heads 1 and head_size 512"
  "${start}{\"operation\": \"write_kv_cache\", \"cache\": \"entry\", \"format\": \"deepseek_v4\"}]}")
expect_from_cases(names_a_bad_variant "norm_variant needs to be a list in which each is one of plain"
                  "${start}{\"norm_variant\": [\"layer_norm\", \"batch_norm\"]}]}")
expect_from_cases(refuses_a_formula_as_a_name "workload cannot start with"
                  [=[{"workload": "-A1", "cases": []}]=])
expect_from_cases(names_bad_json "bad_json.json: .*parse error at line 2" "${start}")
expect_from_cases(names_an_unknown_key "case 1: unknown key 'heads'" "${start}{\"heads\": 2}]}")
expect_from_cases(names_a_bad_value "case 1: dtype is \"int8\". it needs to be one of bf16"
                  "${start}{\"dtype\": \"int8\"}]}")
expect_from_cases(names_an_illegal_shape "case 1: rope_and_cache needs a cache"
                  "${start}{\"operation\": \"rope_and_cache\"}]}")

# expect_from_config(NAME REGEX JSON ARGUMENT...)
function(expect_from_config name regex json)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${name}.json)
  file(WRITE ${file} "{\"head_dim\": 64, \"num_attention_heads\": 8, ${json}}")
  expect_output(${name} "${regex}" ${briefly} ${with_yardsticks} --quick --config ${file} ${ARGN})
endfunction()

expect_from_config(times_a_models_calls
  [=["norm":true.*"q_heads":2,"kv_heads":1.*config/rope.fp8/T16/H2/D64/R64/fp16.*3 results matched]=]
  [=["model_type": "qwen3", "num_key_value_heads": 2, "dtype": "float16"]=] --shards 4)
expect_from_config(times_each_kind_of_layer "config/rope/T16/H8.*config/write:2/T16.*4 results matched"
                   [=["model_type": "smollm3"]=])
expect_from_config(times_the_sums_of_shards "config/sums/T16/H4.*4 results matched"
                   [=["model_type": "olmo2"]=] --shards 2)
expect_from_config(times_an_mla_model "config/mla/T16/H8/D512/R64i.*concat-k/T16/H8/D128.*3 results"
                   [=["model_type": "deepseek_v3", "kv_lora_rank": 512]=])
expect_from_config(leaves_out_layers_without_attention " 3 results matched"
                   [=["model_type": "qwen3_next"]=])
expect_from_config(takes_key_heads_for_each_head_size [=["kv_heads":4,"head_size":64.*"kv_heads":2,"head_size":512]=]
                   [=["model_type": "gemma4_text", "num_global_key_value_heads": 2]=] --kv-heads 4,2)
expect_from_config(names_uneven_shards "8 query heads and 8 key heads do not go into 3 shards"
                   [=["model_type": "llama"]=] --shards 3)
expect_from_config(asks_for_the_key_heads "add --kv-heads" [=["model_type": "falcon"]=])
