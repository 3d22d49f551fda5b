# xtape's side of tools/check-python.
xtape_add_program(resave EXCLUDE_FROM_ALL resave.cpp)
