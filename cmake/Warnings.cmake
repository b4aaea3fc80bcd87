# For everything that this project compiles, and nothing that its users do.
add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${ROPEWALK_WARNINGS_AS_ERRORS}>:-Werror>)
