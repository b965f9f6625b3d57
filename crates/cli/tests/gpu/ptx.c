/* Where a GPU and the host differ, this does as the GPU does, or a kernel could pass here by leaning on the host. */
#include "ptx.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CODE = 1024, MAX_SLOTS = 1024, MAX_WORD = 64 };
/* Registers, special registers and constants are all slots of one array, so that every operand is read alike. */
enum { ZERO, TID, NTID, CTAID, NCTAID, FIRST_FREE };
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };
enum op {
    MOV, ADD, SUB, MAD, WIDE, DIV, REM, MIN, MAX, AND, OR, XOR, NOT, SHL, SHR, SELP, SETP, CVT,
    FADD, FSUB, FMUL, FSETP, TO_HALF, FROM_HALF, PARAM, LD, ST, BRA, RET,
};

/* A slot never has bits above its register's width, so only signed operations need to know their operands' type. */
struct instruction {
    uint8_t op, bits, lanes;
    uint8_t relations;       /* Those for which a comparison holds. */
    uint16_t guard, skip_if; /* A slot, and the value of it that skips the instruction. */
    uint16_t d, a, b, c;     /* A memory access has its address in a + b, and its values in d and c. */
    uint64_t mask;           /* The bits of the result. */
    uint64_t sign;           /* The type's sign bit, or 0 if it has none. */
};

struct kernel {
    char name[MAX_WORD];
    size_t parameter_bytes;
    uint64_t slots[MAX_SLOTS];
    struct instruction code[MAX_CODE];
};

/* An instruction's name up to its type, and the first letters of the types that it takes. Float arithmetic must name
 * its rounding, for otherwise the driver's compiler may fuse it, and no one result is right. */
static const struct form {
    const char *name, *kinds;
    uint8_t op, sources, relations;
} FORMS[] = {
    {"mov", "busfp", MOV, 1}, {"add", "us", ADD, 2}, {"sub", "us", SUB, 2}, {"mul.lo", "us", MAD, 2},
    {"mad.lo", "us", MAD, 3}, {"mul.wide", "us", WIDE, 2}, {"mad.wide", "us", WIDE, 3}, {"div", "u", DIV, 2},
    {"rem", "u", REM, 2}, {"min", "us", MIN, 2}, {"max", "us", MAX, 2}, {"and", "bp", AND, 2}, {"or", "bp", OR, 2},
    {"xor", "bp", XOR, 2}, {"not", "bp", NOT, 1}, {"shl", "b", SHL, 2}, {"shr", "bus", SHR, 2},
    {"selp", "busf", SELP, 3}, {"add.rn", "f", FADD, 2}, {"sub.rn", "f", FSUB, 2}, {"mul.rn", "f", FMUL, 2},
    {"setp.eq", "busf", SETP, 2, EQUAL}, {"setp.ne", "busf", SETP, 2, LESS | GREATER},
    {"setp.lt", "usf", SETP, 2, LESS}, {"setp.le", "usf", SETP, 2, LESS | EQUAL},
    {"setp.gt", "usf", SETP, 2, GREATER}, {"setp.ge", "usf", SETP, 2, GREATER | EQUAL},
    {"setp.nan", "f", SETP, 2, UNORDERED}, {"setp.num", "f", SETP, 2, LESS | EQUAL | GREATER},
    {"cvt.u16", "us", CVT, 1}, {"cvt.u32", "us", CVT, 1}, {"cvt.u64", "us", CVT, 1},
    {"cvt.s16", "us", CVT, 1}, {"cvt.s32", "us", CVT, 1}, {"cvt.s64", "us", CVT, 1},
    {"cvt.rn.f16", "f", TO_HALF, 1}, {"cvt.f32", "h", FROM_HALF, 1}, {"ld.param", "busf", PARAM},
    {"ld.global", "busf", LD}, {"ld.global.v2", "busf", LD}, {"st.global", "busf", ST}, {"st.global.v2", "busf", ST},
};

static const struct type {
    const char *name;
    char kind;
    unsigned bits;
} TYPES[] = {
    {".b8", 'b', 8}, {".b16", 'b', 16}, {".b32", 'b', 32}, {".b64", 'b', 64},
    {".u8", 'u', 8}, {".u16", 'u', 16}, {".u32", 'u', 32}, {".u64", 'u', 64},
    {".s8", 's', 8}, {".s16", 's', 16}, {".s32", 's', 32}, {".s64", 's', 64},
    {".f16", 'h', 16}, {".f32", 'f', 32}, {".f64", 'f', 64}, {".pred", 'p', 1},
};

#define COUNT(array) (sizeof(array) / sizeof *(array))

struct parser {
    struct kernel *kernel;
    const char *rest;
    unsigned line, slots, count;
    char token[MAX_WORD], parameter[MAX_WORD];
    struct { char name[MAX_WORD]; unsigned bits; } registers[MAX_SLOTS];
    char labels[MAX_CODE][MAX_WORD], targets[MAX_CODE][MAX_WORD];
    uint16_t places[MAX_CODE], label_count;
    jmp_buf failure;
};

static uint64_t ones(unsigned bits) { return UINT64_MAX >> (64 - bits); }

static void require(struct parser *p, bool holds, const char *problem, const char *word) {
    if (holds) return;
    fprintf(stderr, "PTX, line %u: %s '%s'\n", p->line, problem, word);
    longjmp(p->failure, 1);
}

/* A token is a word, dots and all, or one other character. At the end it is empty. */
static void advance(struct parser *p) {
    for (;;) {
        if (!strncmp(p->rest, "//", 2)) p->rest += strcspn(p->rest, "\n");
        if (!isspace((unsigned char)*p->rest)) break;
        p->line += *p->rest++ == '\n';
    }
    size_t len = 0;
    while (p->rest[len] && (isalnum((unsigned char)p->rest[len]) || strchr("_.%", p->rest[len]))) len++;
    if (!len && *p->rest) len = 1;
    require(p, len < MAX_WORD, "too long a word after", p->token);
    memcpy(p->token, p->rest, len);
    p->token[len] = 0;
    p->rest += len;
}

static bool take(struct parser *p, const char *token) {
    if (strcmp(p->token, token)) return false;
    advance(p);
    return true;
}

static void expect(struct parser *p, const char *token) { require(p, take(p, token), "expected", token); }

static void take_word(struct parser *p, char *word) {
    require(p, *p->token, "the text ends before", "}");
    strcpy(word, p->token);
    advance(p);
}

static uint64_t number(struct parser *p) {
    bool is_negative = take(p, "-");
    char *end;
    uint64_t value = strtoull(p->token, &end, 0);
    require(p, *p->token && !*end, "unknown operand", p->token);
    advance(p);
    return is_negative ? -value : value;
}

static const struct type *type_of(struct parser *p, const char *word) {
    const char *dot = strrchr(word, '.');
    size_t at = 0;
    while (dot && at < COUNT(TYPES) && strcmp(TYPES[at].name, dot)) at++;
    require(p, dot && at < COUNT(TYPES), "unknown instruction or type", word);
    return &TYPES[at];
}

static unsigned new_slot(struct parser *p, uint64_t value) {
    require(p, p->slots < MAX_SLOTS, "too many registers and constants at", p->token);
    p->kernel->slots[p->slots] = value;
    return p->slots++;
}

static void declare(struct parser *p) {
    char name[MAX_WORD];
    take_word(p, name);
    unsigned bits = type_of(p, name)->bits;
    do {
        take_word(p, name);
        bool is_range = take(p, "<");
        uint64_t count = is_range ? number(p) : 1;
        if (is_range) expect(p, ">");
        for (unsigned at = 0; at < count; at++) {
            /* A GPU does not clear its registers. */
            unsigned slot = new_slot(p, 0xa5a5a5a5a5a5a5a5 & ones(bits));
            int len = snprintf(p->registers[slot].name, MAX_WORD, is_range ? "%s%u" : "%s", name, at);
            require(p, len < MAX_WORD, "too long a name", name);
            p->registers[slot].bits = bits;
        }
    } while (take(p, ","));
}

/* Only loads, stores and conversions take a register that is wider than their type. */
static unsigned named(struct parser *p, unsigned bits, bool may_be_wider) {
    unsigned slot = TID;
    while (slot < p->slots && strcmp(p->registers[slot].name, p->token)) slot++;
    require(p, slot < p->slots, "unknown register", p->token);
    unsigned has = p->registers[slot].bits;
    require(p, has == bits || (may_be_wider && has > bits), "wrong width of register", p->token);
    advance(p);
    return slot;
}

static unsigned source(struct parser *p, const struct type *type, unsigned bits, bool may_be_wider) {
    if (*p->token == '%') return named(p, bits, may_be_wider);
    require(p, !strchr("fh", type->kind), "unknown float operand", p->token);
    return new_slot(p, number(p) & ones(bits));
}

static void address(struct parser *p, struct instruction *in) {
    expect(p, "[");
    if (in->op == PARAM) expect(p, p->parameter);
    else in->a = named(p, 64, false);
    uint64_t offset = take(p, "+") ? number(p) : 0, len = in->bits / 8, end = p->kernel->parameter_bytes;
    if (in->op == PARAM)
        require(p, offset % len == 0 && offset < end && len <= end - offset, "bad offset in", p->parameter);
    in->b = new_slot(p, offset);
    expect(p, "]");
}

static void memory_operands(struct parser *p, struct instruction *in, const struct type *type) {
    if (in->op == ST) address(p, in), expect(p, ",");
    if (in->lanes == 2) expect(p, "{");
    in->d = in->op == ST ? source(p, type, in->bits, true) : named(p, in->bits, true);
    if (in->lanes == 2) {
        expect(p, ",");
        in->c = in->op == ST ? source(p, type, in->bits, true) : named(p, p->registers[in->d].bits, false);
        expect(p, "}");
    }
    if (in->op != ST) expect(p, ","), address(p, in), in->mask = ones(p->registers[in->d].bits);
}

static void decode(struct parser *p, struct instruction *in, const char *word) {
    const struct type *type = type_of(p, word);
    size_t stem = strlen(word) - strlen(type->name);
    const struct form *form = FORMS, *end = FORMS + COUNT(FORMS);
    while (form < end && (strlen(form->name) != stem || strncmp(form->name, word, stem))) form++;
    unsigned bits = type->bits;
    bool is_known = form < end && strchr(form->kinds, type->kind);
    is_known = is_known && !(bits == 64 && (form->op == WIDE || form->op == TO_HALF));
    require(p, is_known, "unknown instruction", word);

    in->op = form->op == SETP && type->kind == 'f' ? FSETP : form->op;
    in->bits = bits;
    in->lanes = strstr(word, ".v2.") ? 2 : 1;
    in->relations = form->relations;
    in->sign = (uint64_t)(type->kind == 's') << (bits - 1);
    if (!form->sources) {
        memory_operands(p, in, type);
        return;
    }
    bool converts = !strncmp(word, "cvt.", 4);
    unsigned result = converts ? type_of(p, form->name)->bits : form->op == SETP ? 1 : bits << (in->op == WIDE);
    in->mask = ones(result);
    in->d = named(p, result, false);
    uint16_t *slots[] = {&in->a, &in->b, &in->c};
    unsigned widths[] = {bits, in->op == SHL || in->op == SHR ? 32 : bits, in->op == SELP ? 1 : result};
    for (unsigned at = 0; at < form->sources; at++) {
        expect(p, ",");
        *slots[at] = source(p, type, widths[at], in->op == CVT);
    }
}

static void statement(struct parser *p) {
    require(p, p->count + 1 < MAX_CODE && p->label_count < MAX_CODE, "too much code at", p->token);
    struct instruction in = {.guard = ZERO, .skip_if = 1};
    if (take(p, "@")) {
        in.skip_if = take(p, "!");
        in.guard = named(p, 1, false);
    }
    char word[MAX_WORD];
    take_word(p, word);
    if (in.guard == ZERO && take(p, ":")) {
        strcpy(p->labels[p->label_count], word);
        p->places[p->label_count++] = p->count;
        return;
    }
    if (!strcmp(word, "ret")) in.op = RET;
    else if (!strcmp(word, "bra")) in.op = BRA, take_word(p, p->targets[p->count]);
    else decode(p, &in, word);
    expect(p, ";");
    p->kernel->code[p->count++] = in;
}

static bool parse(struct parser *p) {
    if (setjmp(p->failure)) return false;
    struct kernel *kernel = p->kernel;
    static const char *const SPECIAL[] = {"", "%tid.x", "%ntid.x", "%ctaid.x", "%nctaid.x"};
    for (; p->slots < FIRST_FREE; p->slots++) {
        strcpy(p->registers[p->slots].name, SPECIAL[p->slots]);
        p->registers[p->slots].bits = 32;
    }
    advance(p);
    expect(p, ".version"), advance(p), expect(p, ".target"), advance(p), expect(p, ".address_size"), expect(p, "64");
    take(p, ".visible"), expect(p, ".entry"), take_word(p, kernel->name);
    expect(p, "("), expect(p, ".param"), expect(p, ".align"), number(p), expect(p, ".b8");
    take_word(p, p->parameter), expect(p, "[");
    kernel->parameter_bytes = number(p);
    expect(p, "]"), expect(p, ")"), expect(p, "{");
    while (!take(p, "}")) {
        if (take(p, ".reg")) declare(p), expect(p, ";");
        else statement(p);
    }
    require(p, !*p->token, "text after the kernel:", p->token);
    kernel->code[p->count] = (struct instruction){.op = RET, .guard = ZERO, .skip_if = 1};
    for (unsigned at = 0; at < p->count; at++) {
        if (kernel->code[at].op != BRA) continue;
        unsigned label = 0;
        while (label < p->label_count && strcmp(p->labels[label], p->targets[at])) label++;
        require(p, label < p->label_count, "unknown label", p->targets[at]);
        kernel->code[at].d = p->places[label];
    }
    return true;
}

struct kernel *ptx_load(const char *text) {
    struct parser *p = calloc(1, sizeof *p);
    struct kernel *kernel = calloc(1, sizeof *kernel);
    if (p) p->kernel = kernel, p->rest = text, p->line = 1;
    if (!p || !kernel || !parse(p)) free(kernel), kernel = NULL;
    free(p);
    return kernel;
}

const char *ptx_name(const struct kernel *kernel) { return kernel->name; }
size_t ptx_parameter_bytes(const struct kernel *kernel) { return kernel->parameter_bytes; }

union binary32 { uint32_t bits; float value; };
union binary64 { uint64_t bits; double value; };

static double real(uint64_t x, unsigned bits) {
    return bits == 32 ? (union binary32){x}.value : (union binary64){x}.value;
}

/* A double has enough digits for rounding twice to give the same float as rounding once. A NaN keeps nothing of the
 * operands, and is not the host's default. */
static uint64_t rounded(double x, unsigned bits) {
    if (x != x) return ones(bits - 1);
    return bits == 32 ? (union binary32){.value = x}.bits : (union binary64){.value = x}.bits;
}

static uint32_t from_half(uint32_t half) {
    uint32_t sign = half >> 15 << 31, size = half & 0x7fff;
    if (size >= 0x7c00) return size > 0x7c00 ? 0x7fffffff : sign | 0x7f800000;
    return sign | (size < 0x400 ? rounded(size * 0x1p-24, 32) : (size << 13) + 0x38000000);
}

static uint32_t to_half(uint32_t x) {
    uint32_t sign = x >> 31 << 15, size = x & 0x7fffffff;
    if (size >= 0x47800000) return size > 0x7f800000 ? 0x7fff : sign | 0x7c00;
    /* The last place of 0.5 is the least subnormal half, so the sum rounds for us. */
    if (size < 0x38800000) return sign | (rounded(real(size, 32) + 0.5, 32) - 0x3f000000);
    return sign | (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
}

static uint64_t extend(uint64_t x, uint64_t sign) { return (x ^ sign) - sign; }

/* The host is little-endian, like the GPU. Constant lengths spare us a call. */
static inline void move(void *to, const void *from, unsigned bits) {
    if (bits == 64) memcpy(to, from, 8);
    else if (bits == 32) memcpy(to, from, 4);
    else if (bits == 16) memcpy(to, from, 2);
    else memcpy(to, from, 1);
}

static inline uint64_t load(const struct instruction *in, const char *from) {
    uint64_t value = 0;
    move(&value, from, in->bits);
    return extend(value, in->sign) & in->mask;
}

static bool run_thread(const struct instruction *code, uint64_t *r, const char *parameter,
                       void *(*reach)(uint64_t, size_t)) {
    for (const struct instruction *next = code;;) {
        const struct instruction *in = next++;
        if (r[in->guard] == in->skip_if) continue;
        uint64_t a = r[in->a], b = r[in->b], sign = in->sign, out = 0;
        switch ((enum op)in->op) {
        case MOV: out = a; break;
        case ADD: out = a + b; break;
        case SUB: out = a - b; break;
        case MAD: out = a * b + r[in->c]; break;
        case WIDE: out = extend(a, sign) * extend(b, sign) + r[in->c]; break;
        /* A GPU does not trap. */
        case DIV: out = b ? a / b : UINT64_MAX; break;
        case REM: out = b ? a % b : UINT64_MAX; break;
        /* Flipping the sign bits puts signed numbers in unsigned order. */
        case MIN: out = (a ^ sign) < (b ^ sign) ? a : b; break;
        case MAX: out = (a ^ sign) > (b ^ sign) ? a : b; break;
        case SETP: out = in->relations >> (((a ^ sign) > (b ^ sign)) + ((a ^ sign) >= (b ^ sign))); break;
        case AND: out = a & b; break;
        case OR: out = a | b; break;
        case XOR: out = a ^ b; break;
        case NOT: out = ~a; break;
        /* A GPU clamps the distance, where the host wraps it. */
        case SHL: out = b < 64 ? a << b : 0; break;
        case SHR: out = sign ? (uint64_t)((int64_t)extend(a, sign) >> (b < 64 ? b : 63)) : b < 64 ? a >> b : 0; break;
        case SELP: out = r[in->c] ? a : b; break;
        case CVT: out = extend(a & ones(in->bits), sign); break;
        case FADD: out = rounded(real(a, in->bits) + real(b, in->bits), in->bits); break;
        case FSUB: out = rounded(real(a, in->bits) - real(b, in->bits), in->bits); break;
        case FMUL: out = rounded(real(a, in->bits) * real(b, in->bits), in->bits); break;
        case FSETP: {
            double x = real(a, in->bits), y = real(b, in->bits);
            out = !!(in->relations & (x != x || y != y ? UNORDERED : 1 << ((x > y) + (x >= y))));
            break;
        }
        case TO_HALF: out = to_half(a); break;
        case FROM_HALF: out = from_half(a); break;
        case PARAM: out = load(in, parameter + b); break;
        case LD:
        case ST: {
            size_t len = in->bits / 8 * in->lanes;
            char *place = (a + b) & (len - 1) ? NULL : reach(a + b, len);
            if (!place) return false;
            for (unsigned lane = 0; lane < in->lanes; lane++, place += in->bits / 8) {
                uint64_t *value = &r[lane ? in->c : in->d];
                if (in->op == LD) *value = load(in, place);
                else move(place, value, in->bits);
            }
            continue;
        }
        case BRA: next = code + in->d; continue;
        case RET: return true;
        }
        r[in->d] = out & in->mask;
    }
}

bool ptx_run(const struct kernel *kernel, unsigned blocks, unsigned threads, const void *parameter,
             void *(*reach)(uint64_t address, size_t len)) {
    uint64_t r[MAX_SLOTS];
    memcpy(r, kernel->slots, sizeof r);
    r[NTID] = threads;
    r[NCTAID] = blocks;
    for (r[CTAID] = 0; r[CTAID] < blocks; r[CTAID]++)
        for (r[TID] = 0; r[TID] < threads; r[TID]++)
            if (!run_thread(kernel->code, r, parameter, reach)) return false;
    return true;
}
