/* Arithmetic on the 16-byte floating-point formats, for which stable Rust has no types.
 * Values cross as their bits, so that no floating-point calling convention is involved. */

#include <string.h>

typedef unsigned __int128 bits;

#ifdef __x86_64__
typedef __float128 binary128;
#define LONG_DOUBLE_BYTES 10
#else
typedef long double binary128;
#define LONG_DOUBLE_BYTES 16
#endif

#define OPERANDS(type) \
    type a, b; \
    memcpy(&a, &left, sizeof a); \
    memcpy(&b, &right, sizeof b)

/* Only the significant bytes are copied out, which leaves the padding zero. */
#define ARITHMETIC(function, type, significant, operator) \
    bits function(bits left, bits right) \
    { \
        OPERANDS(type); \
        type result = a operator b; \
        bits out = 0; \
        memcpy(&out, &result, significant); \
        return out; \
    }

#define FORMAT(name, type, significant) \
    ARITHMETIC(rankwire_##name##_add, type, significant, +) \
    ARITHMETIC(rankwire_##name##_sub, type, significant, -) \
    ARITHMETIC(rankwire_##name##_mul, type, significant, *) \
    int rankwire_##name##_compare(bits left, bits right) \
    { \
        OPERANDS(type); \
        return a < b ? -1 : a == b ? 0 : a > b ? 1 : 2; \
    }

FORMAT(extended, long double, LONG_DOUBLE_BYTES)
FORMAT(binary128, binary128, 16)
