/* The hash behind every random draw, as `derive` in dataflow/core/rng.py. */
#ifndef DATAFLOW_DERIVE_H
#define DATAFLOW_DERIVE_H

#include <stdint.h>

#define DERIVE_STEP 0x9E3779B97F4A7C15u /* what each count adds to the key */

static inline uint64_t derive(uint64_t key, uint64_t counter) {
    key += (counter + 1) * DERIVE_STEP;
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9u;
    key = (key ^ key >> 27) * 0x94D049BB133111EBu;
    return key ^ key >> 31;
}

#endif
