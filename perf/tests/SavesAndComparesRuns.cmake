# The baselines here have invented times, so that no result depends on this machine's speed.
set(folder "${CMAKE_CURRENT_BINARY_DIR}/saved run")
file(REMOVE_RECURSE ${folder})
set(row "partial_rope/T2/H32/D128/R32/bf16/ropewalk")

function(expect_match text regex)
  if(NOT text MATCHES "${regex}")
    message(FATAL_ERROR "'${regex}' is not in:\n${text}")
  endif()
endfunction()

function(expect_run status regex)
  execute_process(COMMAND ${EMULATOR} ${PERF} --workload partial_rope --batch-size 1 --seq-len 2
                          --methods ropewalk,ceiling --samples 4 --max-sets 2 ${ARGN}
                  RESULT_VARIABLE result OUTPUT_VARIABLE output ERROR_VARIABLE output)
  expect_match("status ${result}\n${output}" "^status ${status}\n.*${regex}")
endfunction()

function(write_baseline name microseconds)
  file(WRITE ${folder}/invented.json
       "{\"context\": {\"card\": \"<old>\"}, \"benchmarks\": [{\"name\": \"${name}\",
         \"run_type\": \"iteration\", \"median_us\": ${microseconds}}]}")
endfunction()

expect_run(0 "none failed" --save-path ${folder})
file(READ ${folder}/results.json json)
foreach(fact version commit compiler flags)
  expect_match("${json}" "\"${fact}\": \"[A-Za-z0-9]")
endforeach()
expect_match("${json}" "\"name\": \"${row}\"")
string(REGEX MATCH "\"median_us\": ([0-9].[0-9][0-9][0-9][0-9][0-9])" _ "${json}")
set(median ${CMAKE_MATCH_1})
string(REGEX MATCH "\"real_time\": ([0-9].[0-9][0-9][0-9][0-9][0-9])" _ "${json}")
# A time that ends in zeros may be printed just below or above itself.
string(REPLACE "." "" digits "${median} - ${CMAKE_MATCH_1}")
math(EXPR difference "${digits}")
expect_match("${difference}" "^-?[01]$")

expect_run(2 "results.csv exists.*--overwrite" --save-path ${folder})
file(READ ${folder}/results.json kept)
if(NOT kept STREQUAL json)
  message(FATAL_ERROR "a refused run changed results.json")
endif()
expect_run(0 "Rows in both runs: 4.*Passed" --save-path ${folder} --overwrite
           --baseline ${folder} --margin 1e12)

set(invented --baseline ${folder}/invented.json)
write_baseline(${row} 1e-6)
expect_run(1 "card was '<old>'.*\\+[0-9.]+% .*${row}.*FAILED: rows over 10% slower: 1"
           ${invented} --save-path ${folder} --overwrite)
file(READ ${folder}/report.html page)
expect_match("${page}" "&lt;old>.*over the baseline's.*<h3>partial_rope.*<circle.*${row}")

write_baseline(${row}/iterations:15/manual_time 1e12)
expect_run(0 "-100.0% .*${row}.*Only in this run: 3.*Passed" ${invented})
write_baseline(other/ropewalk 1)
expect_run(1 "no row in common" ${invented})
write_baseline(${row} 0)
expect_run(2 "has no positive time" ${invented})
expect_run(2 "is not the results.json of a whole run" --baseline ${folder}/results.csv)
expect_run(2 "absent cannot be read" --baseline absent)
expect_run(2 "--margin: it needs to be a percentage" ${invented} --margin nan)
