/* Calls the kernels that `c_programs.rs` exports, and prints whatever goes wrong. */

#include <stdio.h>

#include "fill.h"
#include "product.h"
#include "spread.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

static int failures;

static void check(bool holds, int line, const char *message) {
    if (!holds) printf("line %d: %s\n", line, message);
    failures += !holds;
}

static void check_status(tegula_status status, tegula_code code, const char *phrase, int line) {
    check(status.code == code && strstr(status.message, phrase), line, status.message);
}

#define CHECK(condition) check(condition, __LINE__, #condition)
#define SUCCEEDS(call) check_status(call, TEGULA_OK, "", __LINE__)
#define REFUSED(phrase, call) check_status(call, TEGULA_BAD_ARGUMENT, phrase, __LINE__)

enum { M = 301, K = 129, N = 203 };
static float a[M * K], b[K * N], c[M * N];

static void check_products(void) {
    const int64_t upside_down[] = {-K, 1}, transposed[] = {1, K}, one_row[] = {0, 1}, vast[] = {INT64_MAX, 1};
    const product_a left = {a, {M, K}, NULL};
    const product_b right = {b, {K, N}, NULL};
    const product_c result = {c, {M, N}, NULL};
    int wrong = 0;
    for (int place = 0; place < M * K; place++) a[place] = (float)(place % 7 - 3);
    for (int place = 0; place < K * N; place++) b[place] = (float)(place % 5 - 2);

    SUCCEEDS(product((product_a){a + (M - 1) * K, {M, K}, upside_down}, right, result));
    for (int place = 0; place < M * N; place++) {
        float sum = 0;
        for (int l = 0; l < K; l++) sum += a[(M - 1 - place / N) * K + l] * b[l * N + place % N];
        wrong += c[place] != sum;
    }
    CHECK(wrong == 0);
    SUCCEEDS(product((product_a){NULL, {1, 0}, NULL}, (product_b){NULL, {0, 2}, NULL}, (product_c){c, {1, 2}, NULL}));
    CHECK(c[0] == 0 && c[1] == 0);

    c[0] = 42;
    REFUSED("dimension 0 of `b` must be `k`", product(left, (product_b){b, {K - 1, N}, NULL}, result));
    REFUSED("negative", product((product_a){a, {-1, K}, NULL}, right, result));
    REFUSED("null", product((product_a){NULL, {M, K}, NULL}, right, result));
    REFUSED("aligned", product((product_a){(const float *)((uintptr_t)a + 1), {M, K}, NULL}, right, result));
    REFUSED("address space", product((product_a){a, {M, K}, vast}, right, result));
    REFUSED("with itself", product(left, right, (product_c){c, {M, N}, one_row}));
    REFUSED("with another", product(left, (product_b){c + M * N - K * N, {K, N}, NULL}, result));
    CHECK(!strcmp(product(left, right, (product_c){NULL, {M, N}, NULL}).parameter, "c"));
    check_status(product(left, (product_b){b, {K, N}, transposed}, result), TEGULA_NOT_COVERED, "[*, 1]", __LINE__);
    check_status(product((product_a){a, {1, 513}, NULL}, (product_b){b, {513, 1}, NULL}, (product_c){c, {1, 1}, NULL}),
                 TEGULA_NOT_COVERED, "k <= 512", __LINE__);
    CHECK(c[0] == 42);
}

static void check_requirements(void) {
    const float x[] = {0, 1, 2, 3, 4, 5};
    const bool flags[] = {true, false, true};
    float y[] = {1, 1, 1, 1, 1, 1};
    const spread_x pairs = {x, {6}, NULL};
    const spread_mask mask = {flags, {3}, NULL};
    const spread_y out = {y, {6}, NULL};

    REFUSED("must be `2 * n`", spread((spread_x){x, {5}, NULL}, mask, out, 0.5f, 2, 4));
    REFUSED("the scale is positive", spread(pairs, mask, out, -0.5f, 2, 4));
    REFUSED("a requirement is not met", spread(pairs, mask, out, 0.5f, 0, 4));
    SUCCEEDS(spread(pairs, mask, out, 0.5f, 2, -1));
    REFUSED("too large", spread(pairs, mask, out, 0.5f, 2, INT64_MAX));
    SUCCEEDS(spread(pairs, mask, out, 0.5f, 2, 4));
    CHECK(y[0] == 3 && y[1] == 1 && y[2] == 1 && y[4] == 19);

#ifdef __x86_64__
    {
        /* The kernel keeps subnormals, and the caller its mode. */
        const unsigned usual = _mm_getcsr(), flushing = usual | 0x8040;
        y[0] = 0;
        _mm_setcsr(flushing);
        SUCCEEDS(spread(pairs, mask, out, 0x1p-140f, 2, 1));
        CHECK((_mm_getcsr() & ~0x3fu) == (flushing & ~0x3fu));
        _mm_setcsr(usual);
        CHECK(y[0] == 0x1p-140f);
    }
#endif
}

static void check_scalars(void) {
    const uint8_t bytes[] = {1, 9, 2, 9, 3, 9, 4, 9, 5};
    const uint16_t half_of_one = 0x3800;
    const int64_t every_other[] = {2}, wraps_to_positive = INT64_MAX / 2;
    const fill_new five = {bytes, {5}, every_other};
    double y = 0;

    REFUSED("a \"positive\" product */ \xe2\x89\xa5 1", fill((fill_int){&y}, five, -1, half_of_one, false));
    REFUSED("positive", fill((fill_int){&y}, five, wraps_to_positive, half_of_one, false));
    SUCCEEDS(fill((fill_int){&y}, five, wraps_to_positive, half_of_one, true));
    SUCCEEDS(fill((fill_int){&y}, five, 7, half_of_one, false));
    CHECK(y == 7.5);
}

int main(void) {
    check_products();
    check_requirements();
    check_scalars();
    if (!failures) puts("all is well");
    return failures;
}
