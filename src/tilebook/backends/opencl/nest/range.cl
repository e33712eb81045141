// The range of a block, as SIDES magnitudes: how far it reaches from 0 either way, or
// upwards and then downwards. The bits of magnitudes sort as their values do, with NaN
// on top. So OpenCL's atomic_max, which is for integers only, can gather them in any
// order, and an element may be counted twice.

uints reach(floats x, int side) {
    return SIDES == 1 ? magnitude_of(x) : sign_of(x) == side ? magnitude_of(x) : 0;
}

#define EACH_SIDE for (int side = 0; side < SIDES; side++)
#define RANGE(at) ((global uint *)dst + SIDES * (at) + side)

// In place of a store, for walk.cl.
#define PUT(at, x) EACH_SIDE atomic_max(RANGE(at), reach(x, side))
