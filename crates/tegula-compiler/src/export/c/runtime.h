#ifndef TEGULA_STATUS
#define TEGULA_STATUS

typedef enum {
    TEGULA_OK = 0,
    TEGULA_BAD_ARGUMENT = 1,    /* the arguments do not suit the kernel */
    TEGULA_NOT_COVERED = 2,     /* they do, but the object has no code for them */
    TEGULA_UNSUPPORTED_CPU = 3, /* this processor lacks the object's instructions */
    TEGULA_OUT_OF_MEMORY = 4    /* outputs may be partly written */
} tegula_code;

/* The strings are static, and for people. */
typedef struct {
    tegula_code code;
    const char *message;
    const char *parameter; /* the one that the message is about, or NULL */
} tegula_status;

#endif

/* What is named `tegula_v1_` is shared by all such headers, and is not for callers. */
#ifndef TEGULA_V1
#define TEGULA_V1

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif
#ifdef _OPENMP
#include <omp.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef uint32_t (*tegula_v1_function)(const uint64_t *words, void *other);
typedef void (*tegula_v1_task)(const uint64_t *environment, void *scratch, uint64_t first, uint64_t end);

typedef struct {
    tegula_v1_function guard; /* writes whether it admits the arguments, then the words for the code */
    tegula_v1_function code;
} tegula_v1_variant;

typedef struct {
    int level; /* of x86-64 */
    tegula_v1_function check;
    const char *const *failures;
    const tegula_v1_variant *variants;
    const char *uncovered;
} tegula_v1_kernel;

typedef struct {
    const char *name;
    int role, bits, rank;
    const void *data;
    const int64_t *shape, *strides;
} tegula_v1_argument;

enum { TEGULA_V1_INPUT, TEGULA_V1_OUTPUT, TEGULA_V1_SCALAR };

/* The code knows the first three fields. */
typedef struct tegula_v1_services {
    void *(*workspace)(struct tegula_v1_services *, uint64_t, uint64_t);
    uint32_t (*run)(struct tegula_v1_services *, tegula_v1_task, const uint64_t *, uint64_t, uint64_t, uint64_t);
    uint64_t threads;
    void *allocation;
} tegula_v1_services;

#ifdef __x86_64__
static inline int tegula_v1_find_level(void) {
    /* FMA, MOVBE, OSXSAVE, AVX and F16C; BMI1, AVX2 and BMI2; and AVX-512 F, DQ, CD, BW and VL. */
    const unsigned basic = 0x38401000u, level_3 = 0x128u, level_4 = 0xd0030000u;
    unsigned eax, ebx, ecx, edx, saved_state;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || (ecx & basic) != basic) return 1;
    __asm__ __volatile__("xgetbv" : "=a"(saved_state), "=d"(edx) : "c"(0));
    if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) return 1;
    if ((ebx & level_3) != level_3 || (saved_state & 0x6) != 0x6) return 1;
    return (ebx & level_4) == level_4 && (saved_state & 0xe6) == 0xe6 ? 4 : 3;
}

/* In a virtual machine, asking takes microseconds. */
static inline int tegula_v1_level(void) {
    static int known;
    int level = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (!level) __atomic_store_n(&known, level = tegula_v1_find_level(), __ATOMIC_RELAXED);
    return level;
}

#define TEGULA_V1_DEFAULT_MODE 0x1f80u
static inline uint64_t tegula_v1_swap_float_mode(uint64_t mode) {
    uint32_t previous, next = (uint32_t)mode;
    __asm__ __volatile__("stmxcsr %0" : "=m"(previous));
    if ((previous ^ next) & ~0x3fu) __asm__ __volatile__("ldmxcsr %0" : : "m"(next) : "memory");
    return previous;
}
#else
static inline int tegula_v1_level(void) { return 0; }

#define TEGULA_V1_DEFAULT_MODE 0u
static inline uint64_t tegula_v1_swap_float_mode(uint64_t mode) {
    uint64_t previous;
    __asm__ __volatile__("mrs %0, fpcr" : "=r"(previous));
    if (previous != mode) __asm__ __volatile__("msr fpcr, %0" : : "r"(mode) : "memory");
    return previous;
}
#endif

/* Gives `count` blocks that are each aligned to 64 bytes and `*bytes` apart, or NULL. */
static inline char *tegula_v1_allocate(void **allocation, uint64_t *bytes, uint64_t count) {
    if (*bytes > ((uint64_t)1 << 60) / count) return NULL;
    *bytes = (*bytes + 63) / 64 * 64;
    *allocation = malloc(*bytes * count + 64);
    return *allocation ? (char *)*allocation + (0 - (uintptr_t)*allocation) % 64 : NULL;
}

static inline void *tegula_v1_workspace(tegula_v1_services *services, uint64_t bytes, uint64_t zeroed) {
    char *memory = tegula_v1_allocate(&services->allocation, &bytes, 1);
    return memory ? memset(memory, 0, zeroed < bytes ? zeroed : bytes) : NULL;
}

static inline uint32_t tegula_v1_run(tegula_v1_services *services, tegula_v1_task task, const uint64_t *environment,
                                     uint64_t programs, uint64_t scratch_bytes, uint64_t nanoseconds) {
    uint64_t threads = 1 + nanoseconds / 10000;
    void *allocation;
    char *scratch;
    if (programs == 0) return 0;
    if (threads > services->threads) threads = services->threads;
    if (threads > programs) threads = programs;
    scratch = tegula_v1_allocate(&allocation, &scratch_bytes, threads);
    if (!scratch) return 1;
    if (threads == 1) task(environment, scratch, 0, programs);
#ifdef _OPENMP
    if (threads > 1) {
        const uint64_t pieces = programs < 8 * threads ? programs : 8 * threads;
        const uint64_t each = programs / pieces, longer = programs % pieces;
#pragma omp parallel for num_threads((int)threads) schedule(dynamic)
        for (uint64_t piece = 0; piece < pieces; piece++) {
            const uint64_t first = piece * each + (piece < longer ? piece : longer);
            const uint64_t mode = tegula_v1_swap_float_mode(TEGULA_V1_DEFAULT_MODE);
            task(environment, scratch + (uint64_t)omp_get_thread_num() * scratch_bytes, first,
                 first + each + (piece < longer));
            tegula_v1_swap_float_mode(mode);
        }
    }
#endif
    free(allocation);
    return 0;
}

static inline uint64_t tegula_v1_magnitude(uint64_t stride) { return (int64_t)stride < 0 ? 0 - stride : stride; }

/* Finds the first byte of a tensor and the one after its last, which are both 0 if it is empty. `words` are its
 * address, lengths and strides. Fails if those bytes cannot exist. */
static inline bool tegula_v1_span(const tegula_v1_argument *tensor, const uint64_t *words, uint64_t span[2]) {
    const uint64_t *shape = words + 1, *strides = shape + tensor->rank;
    const uint64_t limit = (uint64_t)1 << 56, bits = (uint64_t)tensor->bits;
    uint64_t below = 0, above = 0, count = 1;
    span[0] = span[1] = 0;
    for (int dimension = 0; dimension < tensor->rank; dimension++)
        if (shape[dimension] == 0) return true;
    for (int dimension = 0; dimension < tensor->rank; dimension++) {
        uint64_t travel;
        if (__builtin_mul_overflow(count, shape[dimension], &count) || count > INT64_MAX) return false;
        if (__builtin_mul_overflow(tegula_v1_magnitude(strides[dimension]), shape[dimension] - 1, &travel)) return false;
        if (travel > limit - below - above) return false;
        *((int64_t)strides[dimension] < 0 ? &below : &above) += travel;
    }
    span[0] = words[0] - (below * bits + 7) / 8;
    span[1] = words[0] + ((above + 1) * bits + 7) / 8;
    return span[0] <= words[0] && words[0] < span[1];
}

/* Whether each stride steps over all that the smaller ones reach. */
static inline bool tegula_v1_is_distinct(int rank, const uint64_t *shape, const uint64_t *strides) {
    for (int dimension = 0; dimension < rank; dimension++) {
        const uint64_t step = tegula_v1_magnitude(strides[dimension]);
        uint64_t reach = 0;
        for (int other = 0; other < rank; other++) {
            const uint64_t finer = tegula_v1_magnitude(strides[other]);
            if (other != dimension && finer <= step) reach += finer * (shape[other] - 1);
        }
        if (shape[dimension] > 1 && step <= reach) return false;
    }
    return true;
}

/* Writes a tensor's words, and says what is wrong with it alone. */
static inline const char *tegula_v1_describe(const tegula_v1_argument *tensor, uint64_t *words) {
    uint64_t *shape = words + 1, *strides = shape + tensor->rank, dense = 1, span[2];
    words[0] = (uintptr_t)tensor->data;
    for (int dimension = tensor->rank - 1; dimension >= 0; dimension--) {
        shape[dimension] = (uint64_t)tensor->shape[dimension];
        strides[dimension] = tensor->strides ? (uint64_t)tensor->strides[dimension] : dense;
        if (shape[dimension] > (uint64_t)1 << 48) return "a length is negative or too large";
        dense *= shape[dimension];
    }
    if (!tegula_v1_span(tensor, words, span)) return "the tensor does not fit in the address space";
    if (span[0] == span[1]) return NULL;
    if (!tensor->data) return "the address is null";
    if (words[0] % (((uint64_t)tensor->bits + 7) / 8)) return "the address is not aligned to the size of an element";
    if (tensor->role == TEGULA_V1_OUTPUT && !tegula_v1_is_distinct(tensor->rank, shape, strides))
        return "the output may share memory with itself";
    return NULL;
}

static inline bool tegula_v1_meets_another(const tegula_v1_argument *output, const uint64_t *own_words,
                                           const tegula_v1_argument *other, const uint64_t *words) {
    uint64_t own[2], span[2];
    tegula_v1_span(output, own_words, own);
    for (; other->name; words += 1 + 2 * other->rank, other++) {
        if (other == output || other->role == TEGULA_V1_SCALAR) continue;
        tegula_v1_span(other, words, span);
        if (own[0] < span[1] && span[0] < own[1]) return true;
    }
    return false;
}

static inline tegula_status tegula_v1_status(tegula_code code, const char *message, const char *parameter) {
    const tegula_status status = {code, message, parameter};
    return status;
}

static inline tegula_status tegula_v1_check(const tegula_v1_kernel *kernel, const tegula_v1_argument *arguments,
                                            uint64_t *given) {
    const tegula_v1_argument *argument;
    uint64_t *words, outcome[2];
    for (argument = arguments, words = given; argument->name; words += 1 + 2 * argument->rank, argument++) {
        const char *problem = NULL;
        words[0] = 0;
        if (argument->role == TEGULA_V1_SCALAR) memcpy(words, argument->data, ((size_t)argument->bits + 7) / 8);
        else problem = tegula_v1_describe(argument, words);
        if (problem) return tegula_v1_status(TEGULA_BAD_ARGUMENT, problem, argument->name);
    }
    kernel->check(given, outcome);
    if (outcome[1]) return tegula_v1_status(TEGULA_BAD_ARGUMENT, kernel->failures[outcome[1]], NULL);
    for (argument = arguments, words = given; argument->name; words += 1 + 2 * argument->rank, argument++)
        if (argument->role == TEGULA_V1_OUTPUT && tegula_v1_meets_another(argument, words, arguments, given))
            return tegula_v1_status(TEGULA_BAD_ARGUMENT, "the output may share memory with another argument",
                                    argument->name);
    return tegula_v1_status(TEGULA_OK, "done", NULL);
}

static inline tegula_status tegula_v1_dispatch(const tegula_v1_kernel *kernel, const uint64_t *given, uint64_t *packed) {
    tegula_v1_services services = {tegula_v1_workspace, tegula_v1_run, 1, NULL};
#ifdef _OPENMP
    services.threads = (uint64_t)omp_get_max_threads();
#endif
    for (const tegula_v1_variant *variant = kernel->variants; variant->guard; variant++) {
        uint32_t failed;
        variant->guard(given, packed);
        if (!packed[0]) continue;
        failed = variant->code(packed + 1, &services);
        free(services.allocation);
        if (failed) return tegula_v1_status(TEGULA_OUT_OF_MEMORY, "there is not enough working memory", NULL);
        return tegula_v1_status(TEGULA_OK, "done", NULL);
    }
    return tegula_v1_status(TEGULA_NOT_COVERED, kernel->uncovered, NULL);
}

static inline tegula_status tegula_v1_launch(const tegula_v1_kernel *kernel, const tegula_v1_argument *arguments,
                                             uint64_t *given, uint64_t *packed) {
    tegula_status status;
    uint64_t mode;
    if (tegula_v1_level() < kernel->level) {
        const char *lack = kernel->level == 4 ? "this processor lacks AVX-512" : "this processor lacks AVX2 with FMA";
        return tegula_v1_status(TEGULA_UNSUPPORTED_CPU, lack, NULL);
    }
    mode = tegula_v1_swap_float_mode(TEGULA_V1_DEFAULT_MODE);
    status = tegula_v1_check(kernel, arguments, given);
    if (status.code == TEGULA_OK) status = tegula_v1_dispatch(kernel, given, packed);
    tegula_v1_swap_float_mode(mode);
    return status;
}

#ifdef __cplusplus
}
#endif

#endif
