/* Correctly rounded sums, with the terms and the result in any kind of memory. */

/* Every other term is an infinity, which only the strided type leaves out. */
static void exact_sums(void) {
    const int counts[] = {3, 40001};
    for (int kind = 0; kind < MEMORY_KINDS; kind++)
        EACH(counts, i) {
            int count = counts[i];
            struct buffer terms = new_buffer(kind, 16 * count, 8), sum = new_buffer(kind + i, 16, 8);
            double *twin = (double *)(terms.twin + terms.offset), *sums = (double *)(sum.twin + sum.offset);
            MPI_Datatype strided;
            STEP("%d terms", count);
            for (int at = 0; at < count; at++) twin[2 * at] = at + 0.5, twin[2 * at + 1] = -__builtin_inf();
            copy_twin(terms);
            MPI_Type_vector(count, 1, 2, MPI_DOUBLE, &strided);
            MPI_Type_commit(&strided);
            ON_BOTH_SIDES MPIX_Exact_sum(AT(terms), 1, strided, AT(sum), WORLD);
            ON_BOTH_SIDES MPIX_Exact_sum(AT(terms), 2 * count, MPI_DOUBLE, AT(sum) + 8, WORLD);
            CHECK(sums[0] == 0.5 * count * count * size && sums[1] == -__builtin_inf());
            MPI_Type_free(&strided);
            DROP(sum);
            for (int at = 0; at < 2 * count; at++) twin[at] = at;
            copy_twin(terms);
            double whole;
            MPIX_Exact_sum(terms.actual + terms.offset, 2 * count, MPI_DOUBLE, &whole, WORLD);
            CHECK(whole == (2.0 * count - 1) * count * size);
            DROP(terms);
        }
}

/* No rank may get a sum that lacks another's terms. The later calls run in shared memory. */
static void failing_sum(void) {
    void *terms = allocate(ON_DEVICE, MIB);
    struct stand_in *stand_in = driver_symbol("stand_in");
    return_errors();
    for (int call = 0; call < 12; call++) {
        double sum = 7;
        STEP("call %d", call);
        stand_in->failing_copy = rank == 0;
        int code = MPIX_Exact_sum(terms, call % 2 ? MIB / 8 : 8, MPI_DOUBLE, &sum, WORLD);
        if (rank == 0) blames_the_driver(code);
        else says(code, MPI_ERR_OTHER, "has failed on rank"), CHECK(sum == 7);
    }
    release(ON_DEVICE, terms);
}
