# Reads mpi.h, and writes a profiling layer that passes each buffer of data on as its alias in device memory.
BEGIN { print "#include \"aliases.h\"" }

/^int MPI_.*\);$/ && !/^int MPI_(T_|Free_mem)/ {
    open = index($0, "(")
    count = split(substr($0, open + 1, length($0) - open - 2), parameters, ", ")
    arguments = ""
    for (i = 1; i <= count; i++) {
        name = parameters[i]
        sub(/\[.*/, "", name)
        sub(/.*[ *]/, "", name)
        if (parameters[i] ~ /void \*((send|recv|in|out|inout)?buf|buffer|base|location|(origin|result|compare)_addr)$/)
            name = "alias(" name ")"
        arguments = arguments (i > 1 ? ", " : "") name
    }
    if (arguments ~ /alias\(/)
        print substr($0, 1, length($0) - 1) " { return P" substr($0, 5, open - 4) arguments "); }"
}
