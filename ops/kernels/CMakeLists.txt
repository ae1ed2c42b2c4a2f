# The kernel half: bodies in the public tile language, and the choice of variants.
octile_add_room(octile_ops_kernels fused_rms_quant.cpp fused_rms_quant_schedule.cpp library.cpp row_block.cpp)
