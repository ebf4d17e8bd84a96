/* Prints, for one seed, the same numbers as examples/rust and the Python package. */
#include <stdio.h>
#include <stdlib.h>

#include "reshuffle.h"

static RsError error;

static void check(RsStatus status) {
    if (status != RS_STATUS_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

static void print(const char *name, const double *values, size_t count) {
    printf("%s", name);
    for (size_t i = 0; i < count; i++) printf(" %.17g", values[i]);
    printf("\n");
}

/* The first sample's first value, less the second sample's. */
static double first_gap(double *values, const size_t *sizes, size_t n_samples, void *user) {
    (void)n_samples, (void)user;
    return values[0] - values[sizes[0]];
}

int main(void) {
    enum { ROWS = 300, OUTCOMES = 3, RESAMPLES = 200 };
    double values[ROWS * OUTCOMES], series[RESAMPLES];
    for (int i = 0; i < ROWS * OUTCOMES; i++) values[i] = (i * i % 101) / 7.0;
    size_t sizes[] = {100, 200};
    RsData data = {.values = values, .sizes = sizes, .n_samples = 2};
    RsOptions options = {.seed = 612, .n_resamples = RESAMPLES};
    RsStatistic ratio = {.name = "var_ratio"}, welch = {.name = "welch_t"}, own = {.callback = first_gap};
    RsInterval interval;
    RsVerdict verdicts[OUTCOMES];

    check(rs_bootstrap(&data, &ratio, &options, &interval, series, &error));
    print("replicates", series, RESAMPLES);
    print("limits", (double[]){interval.low, interval.high}, 2);
    check(rs_bootstrap(&data, &own, &options, &interval, NULL, &error));
    print("custom_limits", (double[]){interval.low, interval.high}, 2);

    options.exact = -1;
    check(rs_permutation_test(&data, &welch, &options, verdicts, series, &error));
    print("null", series, RESAMPLES);
    check(rs_permutation_test(&data, &own, &options, verdicts, NULL, &error));
    print("custom_pvalue", &verdicts[0].pvalue, 1);

    /* With no statistic named, the design and the data decide. */
    uint32_t strata[ROWS];
    double coarse[12];
    for (int i = 0; i < ROWS; i++) strata[i] = i % 7;
    for (int i = 0; i < 12; i++) coarse[i] = (int)(values[i] / 5);
    size_t all[] = {ROWS}, halves[] = {150, 150}, thirds[] = {100, 100, 100}, fours[] = {4, 4, 4};
    RsData designs[] = {
        {.values = values, .sizes = all, .n_samples = 1},
        data,
        {.values = values, .sizes = halves, .n_samples = 2, .paired = 1},
        {.values = values, .sizes = thirds, .n_samples = 3},
        {.values = values, .sizes = thirds, .n_samples = 3, .strata = strata},
        {.values = coarse, .sizes = fours, .n_samples = 3},
    };
    RsStatistic unnamed = {0}, sums = {.name = "ratio_of_sums"};
    options.exact = 0;
    for (int i = 0; i < 6; i++) {
        check(rs_permutation_test(&designs[i], &unnamed, &options, verdicts, NULL, &error));
        series[2 * i] = verdicts[0].statistic, series[2 * i + 1] = verdicts[0].pvalue;
    }
    print("defaults", series, 12);
    check(rs_bootstrap(&designs[0], &unnamed, &options, &interval, NULL, &error));
    print("default_limits", (double[]){interval.low, interval.high}, 2);
    check(rs_permutation_test(&data, &ratio, &options, verdicts, NULL, &error));
    print("spread_pvalue", &verdicts[0].pvalue, 1);
    designs[0].second = values + ROWS;
    check(rs_permutation_test(&designs[0], &sums, &options, verdicts, NULL, &error));
    print("ratio_pvalue", &verdicts[0].pvalue, 1);

    data.n_outcomes = OUTCOMES;
    options.adjust = "maxT";
    check(rs_permutation_test(&data, &welch, &options, verdicts, NULL, &error));
    for (int i = 0; i < OUTCOMES; i++) series[i] = verdicts[i].adjusted_pvalue;
    print("adjusted", series, OUTCOMES);

    uint32_t rows[10];
    check(rs_bootstrap_indices(5, 1, 612, 3, NULL, rows, &error));
    check(rs_permutation_indices(5, 1, 612, 3, NULL, rows + 5, &error));
    for (int i = 0; i < 10; i++) series[i] = rows[i];
    print("indices", series, 10);
    return 0;
}
