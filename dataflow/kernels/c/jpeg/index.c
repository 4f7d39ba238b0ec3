/* The memory holds two counters, a hash table of slots, and a heap of entries.
 *
 * A writer reserves heap space, fills it, and only then publishes it with one atomic write to a
 * slot. So a writer that is killed leaves at most some unused bytes. Readers trust nothing: they
 * check an entry's bounds, copy it, and then check the copy's checksum.
 *
 * A key's first probes fall in a small part of the table, and later ones in ever larger parts. So
 * the pages in use follow the number of entries, however large the memory is.
 */
#include "index.h"

#include <string.h>

enum { BYTES_PER_SLOT = 512, LEAST_SIZE = 1024 };
enum { FIRST_PART = 512, PROBES_IN_PART = 4, PROBES = 128 };

/* No entry lies further into the table than this many slots for each, but by a freak of chance. */
enum { SPREAD = 64 };

/* A slot is 0, or the top bits of a key above the entry's offset. */
static const uint64_t OFFSET = ((uint64_t)1 << 44) - 1;

typedef struct {
    uint64_t used, entries, slots[];
} Head;

/* The payload follows, padded to 8 bytes. Index files hold entries in this form too. */
typedef struct {
    uint64_t key, size, check;
} Entry;

static uint64_t mix(uint64_t a, uint64_t b) {
#ifdef __SIZEOF_INT128__
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
#else
    uint64_t low = (a & UINT32_MAX) * (b & UINT32_MAX);
    uint64_t middle = (a >> 32) * (b & UINT32_MAX) + (low >> 32);
    uint64_t other = (a & UINT32_MAX) * (b >> 32) + (middle & UINT32_MAX);
    return a * b ^ ((a >> 32) * (b >> 32) + (middle >> 32) + (other >> 32));
#endif
}

/* The fractional parts of the square roots of 3, 5, 7 and 11. */
static const uint64_t SALTS[4] = {0xBB67AE8584CAA73B, 0x3C6EF372FE94F82B, 0xA54FF53A5F1D36F1,
                                  0x510E527FADE682D1};

static inline void absorb(uint64_t *sums, const uint8_t *bytes) {
    for (int i = 0; i < 4; i++) {
        uint64_t a, b;
        memcpy(&a, bytes + 16 * i, 8);
        memcpy(&b, bytes + 16 * i + 8, 8);
        sums[i] = mix(a ^ SALTS[i], b ^ sums[i]);
    }
}

uint64_t checksum(const uint8_t *data, size_t size, uint64_t seed) {
    uint64_t total = mix(seed ^ SALTS[0], size ^ SALTS[1]);
    uint64_t sums[4] = {total, total, total, total};
    for (; size >= 64; data += 64, size -= 64) absorb(sums, data);
    uint8_t tail[64] = {0};
    memcpy(tail, data, size);
    absorb(sums, tail);
    for (int i = 0; i < 4; i++) total = mix(total ^ SALTS[i], sums[i] ^ SALTS[3 - i]);
    return total;
}

static size_t slot_count(Index index) {
    return index.size < LEAST_SIZE ? 0 : index.size / BYTES_PER_SLOT;
}

static size_t heap_start(Index index) { return sizeof(Head) + 8 * slot_count(index); }

static size_t footprint(size_t payload) { return sizeof(Entry) + (payload + 7) / 8 * 8; }

static size_t at_most(uint64_t slots, Index index) {
    return slots < slot_count(index) ? slots : slot_count(index);
}

static uint64_t *slot_for(Index index, uint64_t key, int probe) {
    int doublings = probe / PROBES_IN_PART;
    uint64_t number = mix(key ^ SALTS[0], SALTS[1] * (doublings + 1)) + probe;
    size_t part = at_most((uint64_t)FIRST_PART << doublings, index);
    return &((Head *)index.memory)->slots[number % part];
}

static uint64_t load(const uint64_t *word) { return __atomic_load_n(word, __ATOMIC_ACQUIRE); }

/* The payload of the entry at `offset`, or NULL if it would not lie within the bytes. */
static const uint8_t *read_entry(const uint8_t *bytes, size_t size, uint64_t offset, Entry *entry) {
    if (offset > size || size - offset < sizeof *entry) return NULL;
    memcpy(entry, bytes + offset, sizeof *entry);
    if (entry->size > size || footprint(entry->size) > size - offset) return NULL;
    return bytes + offset + sizeof *entry;
}

static int is_sound(const Entry *entry, const uint8_t *payload) {
    return checksum(payload, entry->size, entry->key) == entry->check;
}

/* The payload that a slot's word leads to, if that is kept under `key`. */
static const uint8_t *follow(Index index, uint64_t word, uint64_t key, Entry *entry) {
    if ((word ^ key) & ~OFFSET) return NULL;
    const uint8_t *payload = read_entry(index.memory, index.size, word & OFFSET, entry);
    return payload && entry->key == key ? payload : NULL;
}

int index_find(Index index, uint64_t key, uint8_t *payload, size_t size) {
    for (int probe = 0; probe < PROBES && slot_count(index); probe++) {
        uint64_t word = load(slot_for(index, key, probe));
        if (!word) break;
        Entry entry;
        const uint8_t *kept = follow(index, word, key, &entry);
        if (kept && entry.size == size && is_sound(&entry, memcpy(payload, kept, size))) return 1;
    }
    return 0;
}

/* Writes an entry into fresh heap space. Returns its offset, or 0 if there is no room. */
static uint64_t write_entry(Index index, uint64_t key, const uint8_t *payload, size_t size) {
    uint64_t *counter = &((Head *)index.memory)->used, used = load(counter);
    uint64_t room = (index.size < OFFSET ? index.size : OFFSET) - heap_start(index);
    do {
        if (used > room || footprint(size) > room - used) return 0;
    } while (!__atomic_compare_exchange_n(counter, &used, used + footprint(size), 0,
                                          __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE));
    Entry entry = {key, size, checksum(payload, size, key)};
    uint8_t *to = index.memory + heap_start(index) + used;
    memcpy(to, &entry, sizeof entry);
    memcpy(to + sizeof entry, payload, size);
    return to - index.memory;
}

int index_add(Index index, uint64_t key, const uint8_t *payload, size_t size) {
    uint64_t offset = 0;
    for (int probe = 0; probe < PROBES && slot_count(index); probe++) {
        uint64_t *slot = slot_for(index, key, probe), word = load(slot);
        if (!word) {
            if (!offset && !(offset = write_entry(index, key, payload, size))) return 0;
            if (__atomic_compare_exchange_n(slot, &word, (key & ~OFFSET) | offset, 0,
                                            __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
                __atomic_fetch_add(&((Head *)index.memory)->entries, 1, __ATOMIC_RELAXED);
                return 1;
            }
        }
        Entry entry;
        const uint8_t *kept = follow(index, word, key, &entry);
        if (kept && entry.size == size && is_sound(&entry, kept)) return 0;
    }
    return 0;
}

IndexStats index_stats(Index index) {
    if (!slot_count(index)) return (IndexStats){0};
    const Head *head = (const Head *)index.memory;
    return (IndexStats){load(&head->entries), load(&head->used)};
}

size_t index_export(Index index, size_t *slot, uint8_t *out, size_t room) {
    size_t written = 0, end = at_most(FIRST_PART + SPREAD * index_stats(index).entries, index);
    for (; *slot < end; ++*slot) {
        uint64_t word = load(&((Head *)index.memory)->slots[*slot]);
        Entry entry;
        const uint8_t *kept = read_entry(index.memory, index.size, word & OFFSET, &entry);
        if (!word || !kept || footprint(entry.size) > room) continue;
        if (footprint(entry.size) > room - written) break;
        memcpy(out + written, kept - sizeof entry, footprint(entry.size));
        if (is_sound(&entry, out + written + sizeof entry)) written += footprint(entry.size);
    }
    return written;
}

size_t index_import(Index index, const uint8_t *entries, size_t size) {
    size_t added = 0;
    Entry entry;
    for (size_t offset = 0;; offset += footprint(entry.size)) {
        const uint8_t *payload = read_entry(entries, size, offset, &entry);
        if (!payload) return added;
        if (is_sound(&entry, payload)) added += index_add(index, entry.key, payload, entry.size);
    }
}
