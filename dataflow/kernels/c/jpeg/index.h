/* The seek index: checkpoints by file content, in memory that processes share without a lock. */
#ifndef DATAFLOW_INDEX_H
#define DATAFLOW_INDEX_H

#include <stddef.h>
#include <stdint.h>

/* The memory is aligned to 8 bytes and starts as zeros. Too little of it holds nothing. */
typedef struct {
    uint8_t *memory;
    size_t size;
} Index;

typedef struct {
    uint64_t entries, bytes;
} IndexStats;

uint64_t checksum(const uint8_t *data, size_t size, uint64_t seed);

/* Copies the `size` bytes kept under `key`. Returns 0 if there are none, or they are damaged. */
int index_find(Index index, uint64_t key, uint8_t *payload, size_t size);

/* Returns 0 if the index is full or has the key already. */
int index_add(Index index, uint64_t key, const uint8_t *payload, size_t size);

IndexStats index_stats(Index index);

/* Copies whole, undamaged entries from `*slot` on into `out`, and moves `*slot` past them.
 * Returns the bytes written: 0 once there are no more. */
size_t index_export(Index index, size_t *slot, uint8_t *out, size_t room);

/* Adds the undamaged ones of exported entries. Returns how many were new. */
size_t index_import(Index index, const uint8_t *entries, size_t size);

#endif
