octile_add_room(octile_runtime target.cpp)
