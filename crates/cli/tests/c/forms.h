/* Runs a collective in the form that `form` selects. */
#define IN_FORM(Name, name, ...)                                      \
    do {                                                              \
        MPI_Request request = MPI_REQUEST_NULL;                       \
        if (form == 0)                                                \
            MPI_##Name(__VA_ARGS__);                                  \
        if (form == 1)                                                \
            MPI_I##name(__VA_ARGS__, &request);                       \
        if (form == 2) {                                              \
            MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &request);  \
            MPI_Start(&request);                                      \
        }                                                             \
        MPI_Wait(&request, MPI_STATUS_IGNORE);                        \
        if (form == 2)                                                \
            MPI_Request_free(&request);                               \
    } while (0)
