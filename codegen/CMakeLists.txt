octile_add_room(octile_codegen
  amd/amd.cpp amd/link.cpp amd/matrix_unit.cpp amd/spills.cpp
  nvidia/latency.cpp nvidia/matrix_unit.cpp nvidia/memory_forms.cpp nvidia/nvidia.cpp nvidia/ptxas_faults.cpp
  nvidia/role_values.cpp nvidia/warpgroup_unit.cpp
  analysis/access.cpp analysis/boxes.cpp analysis/exchange.cpp analysis/matrices.cpp analysis/range.cpp
  analysis/widening.cpp
  emit/addresses.cpp emit/boxes.cpp emit/channels.cpp emit/control_flow.cpp emit/counters.cpp emit/convert.cpp emit/dot.cpp
  emit/elementwise.cpp emit/emitter.cpp emit/group_dot.cpp emit/maths.cpp emit/memory.cpp emit/packing.cpp
  emit/pipes.cpp emit/reduce.cpp emit/roles.cpp emit/shared_tile.cpp emit/sharing.cpp
  expand/attention/expand.cpp expand/attention/functions.cpp expand/expand_ops.cpp
  passes/assign_layouts.cpp passes/await_grid.cpp passes/cast_recipes.cpp passes/layout_solver.cpp
  passes/legalize_casts.cpp passes/order_tiles.cpp passes/pipeline.cpp passes/place_tiles.cpp passes/plan_shared.cpp
  passes/widen_reductions.cpp
  build_id.cpp kernel.cpp machine.cpp plan.cpp program.cpp screen.cpp size_checks.cpp source.cpp)
add_dependencies(octile_codegen octile_tablegen)
target_link_libraries(octile_codegen PUBLIC octile_dialect)
target_precompile_headers(octile_codegen REUSE_FROM octile_dialect)

# The named ops in the public tile language, which see nothing of the dialect.
octile_add_room(octile_expansions
  expand/attention/gradients.cpp expand/attention/head_sums.cpp expand/attention/hopper_keys.cpp
  expand/attention/hopper_queries.cpp expand/attention/keys_by_gradient.cpp expand/attention/keys_together.cpp
  expand/attention/keys_with_dq_role.cpp
  expand/attention/hopper_forward.cpp expand/attention/hopper_tiles.cpp expand/attention/key_stream.cpp
  expand/attention/portable_backward.cpp expand/attention/portable_forward.cpp expand/attention/problem.cpp
  expand/attention/scores.cpp expand/attention/softmax.cpp expand/attention/fp8_softmax.cpp
  expand/attention/stages.cpp expand/attention/tiles.cpp
  expand/attention/work.cpp expand/norm.cpp expand/quantize.cpp)
