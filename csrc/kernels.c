/* Compiled once for each target and precision, with PC_BITS (32 or 64) and PC_TABLE (the exported name). */
#include "vector.h"

#include "multiply.h"
#include "packing.h"
#include "tiles.h"
#if HAS_INTEGERS
#include "integers.h"
#endif

#include "chart.h"
#include "products.h"
#include "registers.h"
#include "sweeps.h"

#include "subsets.h"
#if PC_BITS == 64
#include "factors.h"
#include "grids.h"
#include "inverse.h"
#endif

const pc_kernels PC_TABLE = {
    .width = WIDTH,
    .itemsize = sizeof(real),
    .register_features = REGISTER_FEATURES,
    .can_pair = CAN_PAIR,
    .column_sums = column_sums_task,
    .radii = radii_task,
    .pack = pack_task,
    .unpack = unpack_task,
    .kernel_sum = kernel_sum_task,
    .kernel_apply = kernel_apply_task,
    .kernel_store = kernel_store_task,
    .hsic_moments = hsic_moments_task,
    .hsic_pull = hsic_pull_task,
    .list_moments = list_moments_task,
    .subset_sweep = subset_sweep_task,
    .subset_alone = subset_alone_task,
#if PC_BITS == 64
    .factor = factor_task,
    .shuffled_factors = shuffled_factors_task,
    .grid_spread = grid_spread_task,
    .grid_read = grid_read_task,
    .invert = invert,
#endif
#if HAS_INTEGERS
    .round = round_task,
#endif
    .product = product_task,
    .cross_product = cross_product_task,
    .chart_forward = chart_forward_task,
    .chart_backward = chart_backward_task,
    .fma_loop = fma_loop,
};
