// The second step in finding scales: from each block's range to its scale and zero
// point, as tilebook_reference.scales_for_range has it. The stored type goes from
// `bottom` to `top`. The program defines SIDES (1 if symmetric), the scales' type and
// its store, and IS_F16 and IS_E8M0. `ranges` has a table for each side: how far each
// block reaches from 0 either way, or upwards and then downwards.

float power_below(float x) { return as_float(as_uint(x) & F32_INFINITY); }

kernel void scales(
    global const uint *ranges, long first, long count, float bottom, float top,
    global scale_bits *scales, long scales_at, global uchar *points, long points_at
) {
    long i = first + get_global_id(0);
    if (i >= count) return;
    uint up = ranges[i], down = ranges[(SIDES - 1) * count + i];
    float high = as_float(up), low = -as_float(down), reach = as_float(max(up, down));

    float scale = reach / top, steps = top - bottom;
    if (SIDES == 2)
        scale = isinf(high - low) ? high / steps - low / steps : (high - low) / steps;
    else if (IS_E8M0)  // the MX rule
        scale = power_below(reach) / power_below(top);
    scale = reach == 0 ? 1 : scale < FLT_MIN ? FLT_MIN : scale;

    // Round upwards where steps are so coarse that much would be clipped.
    if (IS_E8M0) scale = (power_below(scale) < scale ? 2 : 1) * power_below(scale);
    if (IS_F16 && scale < 0x1p-14f) scale = ceil(scale * 0x1p24f) * 0x1p-24f;
    scale_bits bits = store_scale(scale);
    scales[scales_at + i] = bits;
    if (SIDES == 2)
        points[points_at + i] = (int)rint(limited(bottom - low / load_scale(bits), bottom, top));
}
