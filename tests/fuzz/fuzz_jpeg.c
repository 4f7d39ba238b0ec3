/* Feeds the JPEG kernel mutated files, random regions and damaged indexes.
 *
 * Usage: fuzz_jpeg SEED ROUNDS FILE...
 * Beyond what the sanitizers see, every region must agree with the portable code's whole image.
 */
#include <string.h>

#include "cpu.h"
#include "decode.h"
#include "harness.h"

enum { MOST_PIXELS = 1 << 19, INDEX_SIZE = 1 << 13 };

typedef struct {
    uint8_t *data;
    size_t size;
} Bytes;

static long compared, refused, misled, ordinary;

static Bytes read_file(const char *path) {
    FILE *file = fopen(path, "rb");
    require(file && fseek(file, 0, SEEK_END) == 0, path);
    Bytes bytes = {malloc(ftell(file)), ftell(file)};
    rewind(file);
    require(fread(bytes.data, 1, bytes.size, file) == bytes.size, path);
    fclose(file);
    return bytes;
}

static void mutate(Bytes *bytes) {
    static const uint8_t telling[] = {0,    1,    0x11, 0x22, 0x41, 0xC0,
                                      0xC2, 0xC4, 0xD0, 0xD9, 0xDA, 0xFF};
    uint8_t *data = bytes->data;
    size_t size = bytes->size, at = below(below(2) && size > 700 ? 700 : size);
    size_t count = below(size - at) % 40, other = below(size - count);
    const uint8_t *marker = memchr(data + at, 0xFF, size - at);
    switch (below(8)) {
    case 0: bytes->size = at + 1; break;
    case 1: memmove(data + at, data + at + count, (bytes->size -= count) - at); break;
    case 2: memmove(data + at, data + other, count); break;
    case 3: memset(data + at, telling[below(sizeof telling)], count); break;
    case 4: data[at] ^= 1 << below(8); break;
    case 5: data[at] = below(256); break;
    default: /* A segment's first bytes are its lengths, counts and sizes. */
        at = marker ? (marker - data + below(20)) % size : at;
        data[at] = below(2) ? telling[below(sizeof telling)] : data[at] + below(5) - 2;
    }
}

static void scramble(uint8_t *data, size_t size) {
    for (size_t count = size ? 1 + below(1 << below(8)) : 0; count > 0; count--)
        data[below(below(2) && size > 64 ? 64 : size)] = below(256);
}

static void append_band(void *context, const Image *band, const uint8_t *end) {
    uint8_t **next = context;
    size_t size = band->height * band->row_stride;
    require(end >= band->data + size, "a band passes its end");
    (void)*(volatile const uint8_t *)(end - 1);
    for (ptrdiff_t y = 0; y < band->height; y++)
        for (ptrdiff_t x = 0; x < band->width; x++)
            for (ptrdiff_t c = 0; c < band->channels; c++)
                *(*next)++ = band->data[y * band->row_stride + x * band->pixel_stride +
                                        c * band->channel_stride];
}

/* Exact allocations let the sanitizer see a single byte too many. */
static Outcome decode(const Jpeg *jpeg, Request *request, Index index) {
    size_t size = (size_t)request->height * request->width * request->channels;
    uint8_t *next = request->pixels = malloc(size);
    require(can_serve(jpeg, request), "a region of the image is refused");
    if (below(2)) return decode_jpeg(jpeg, request, index);
    Request in_bands = *request;
    in_bands.pixels = NULL, in_bands.sink = (RowSink){append_band, &next, below(2)};
    Outcome outcome = decode_jpeg(jpeg, &in_bands, index);
    require(outcome != DECODED || next == request->pixels + size, "the sink lacks rows");
    return outcome;
}

static Request part_of(Request whole) {
    Request part = whole;
    part.top = below(whole.height), part.height = 1 + below(whole.height - part.top);
    part.left = below(whole.width), part.width = 1 + below(whole.width - part.left);
    return part;
}

static int is_slice(const Request *part, const Request *whole) {
    size_t row = (size_t)part->width * part->channels;
    for (int y = 0; y < part->height; y++) {
        size_t at = ((size_t)(part->top + y) * whole->width + part->left) * part->channels;
        if (memcmp(part->pixels + y * row, whole->pixels + at, row)) return 0;
    }
    return 1;
}

/* Sends an index through its file form, which may be damaged, into `to`. */
static void copy_index(Index from, Index to) {
    size_t slot = 0, room = 1 + below(INDEX_SIZE);
    uint8_t *file = malloc(room);
    size_t size = index_export(from, &slot, file, room);
    if (below(2)) scramble(file, size);
    size -= below(4) ? 0 : below(size + 1);
    file = realloc(file, size + !size);
    index_import(to, file, size);
    free(file);
}

/* Damages the first entry and then mends its checksum. The pixels are lost, but memory is not. */
static void decode_with_forgery(const Jpeg *jpeg, const Request *whole, Index sound) {
    uint64_t entry[INDEX_SIZE / 8]; /* key, size, checksum, payload */
    size_t slot = 0;
    if (!index_export(sound, &slot, (uint8_t *)entry, sizeof entry)) return;
    for (int i = 0; i < 4; i++) scramble((uint8_t *)(entry + 3), entry[1]);
    Index forged = {calloc(1, INDEX_SIZE), INDEX_SIZE};
    index_add(forged, entry[0], (uint8_t *)(entry + 3), entry[1]);
    Request request = part_of(*whole);
    if (decode(jpeg, &request, forged) == DECODED) misled += !is_slice(&request, whole);
    free(request.pixels);
    free(forged.memory);
}

/* As the resampler asks: any region, which may leave the image, and an index at any address. */
static void decode_for_a_job(const Jpeg *jpeg, const Request *whole, Outcome expected) {
    Request part = part_of(*whole);
    int leaves = !below(8);
    part.height += leaves * whole->height;
    uint8_t *next = part.pixels = malloc((size_t)part.height * part.width * part.channels);
    size_t skip = below(8), size = below(2) ? below(INDEX_SIZE) : below(9);
    uint8_t *index = calloc(1, skip + size + !size);
    FileRegion region = {jpeg->data,  jpeg->size, part.top,      part.left,
                         part.height, part.width, part.channels, part.reduce};
    int done = decode_rows(&region, index + skip, size, (RowSink){append_band, &next, below(2)});
    require(done == (!leaves && expected == DECODED), "a job's verdict differs");
    require(!done || is_slice(&part, whole), "a job's pixels differ");
    free(index);
    free(part.pixels);
}

static void try_file(const Jpeg *jpeg) {
    int reduce = below(2) ? 1 : 1 << below(4);
    Request whole = {0, 0, (jpeg->height - 1) / reduce + 1, (jpeg->width - 1) / reduce + 1,
                     jpeg->components == 1 && below(2) ? 3 : jpeg->components, reduce, NULL};
    vectors_in_use = 0;
    Outcome expected = decode(jpeg, &whole, (Index){0});
    vectors_in_use = below(4) && cpu_is_modern();
    refused += expected != DECODED;
    ordinary += count_sound_scans(jpeg) > 0;
    if (!below(4)) decode_for_a_job(jpeg, &whole, expected);
    Index first = {calloc(1, INDEX_SIZE), INDEX_SIZE}, second = {.size = below(INDEX_SIZE)};
    second.memory = calloc(1, second.size + !second.size);
    for (int turn = 0; turn < 4; turn++) {
        if (turn == 2) {
            decode_with_forgery(jpeg, &whole, first);
            if (below(2)) scramble(first.memory, first.size);
            copy_index(first, second);
            if (below(2)) scramble(second.memory, second.size);
        }
        Request part = part_of(whole);
        Outcome outcome = decode(jpeg, &part, turn < 3 ? first : second);
        require(outcome == expected, "the verdict differs from the whole image's");
        if (outcome == DECODED && expected == DECODED) {
            require(is_slice(&part, &whole), "the pixels differ from the whole image's");
            compared++;
        }
        free(part.pixels);
    }
    free(first.memory);
    free(second.memory);
    free(whole.pixels);
}

int main(int argc, char **argv) {
    require(argc > 3, "usage: fuzz_jpeg SEED ROUNDS FILE...");
    random_state = atol(argv[1]);
    for (round_number = 0; round_number < atol(argv[2]); round_number++) {
        begin_round();
        Bytes bytes = read_file(argv[3 + below(argc - 3)]);
        size_t mutations = below(4);
        for (size_t i = 0; i < mutations; i++) mutate(&bytes);
        bytes.data = realloc(bytes.data, bytes.size);
        Jpeg jpeg;
        if (read_header(bytes.data, bytes.size, &jpeg) &&
            (size_t)jpeg.height * jpeg.width <= MOST_PIXELS)
            try_file(&jpeg);
        free(bytes.data);
    }
    printf("neon %d compared %ld refused %ld misled %ld ordinary %ld\n", HAVE_NEON, compared,
           refused, misled, ordinary);
    return 0;
}
