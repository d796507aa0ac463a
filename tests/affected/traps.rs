//! Changes that alter what a test does, each in a way that is easy to miss.

/// `V(OLD, NEW)` differs between the two builds. `hit` gives 0 in the old one, and not in the new.
/// `one` is a variable that holds 1, and `keep` gives back its argument.
pub struct Trap {
    pub name: &'static str,
    pub source: &'static str,
    /// The source of a library that the program needs.
    pub library: Option<&'static str>,
    pub is_cpp: bool,
    /// Whether a test that does not call `hit` must be spared.
    pub is_narrow: bool,
}

const fn c(name: &'static str, source: &'static str) -> Trap {
    Trap {
        name,
        source,
        library: None,
        is_cpp: false,
        is_narrow: true,
    }
}

impl Trap {
    const fn cpp(self) -> Trap {
        Trap {
            is_cpp: true,
            ..self
        }
    }

    const fn wide(self) -> Trap {
        Trap {
            is_narrow: false,
            ..self
        }
    }

    const fn with(self, library: &'static str) -> Trap {
        Trap {
            library: Some(library),
            ..self
        }
    }
}

pub const DATA: &[Trap] = &[
    c(
        "string",
        r#"int hit(void) { return ((char *)keep(V("abc", "abd")))[2] - 'c'; }"#,
    ),
    c(
        "table-of-strings",
        r#"static const char *const names[] = {"first", V("second", "secant"), "third", "fourth"};
        int hit(void) { return names[one][3] - 'o'; }"#,
    ),
    c(
        "switch-to-strings",
        r#"NOINLINE const char *name(int n) {
            switch (n) { case 0: return "nought"; case 1: return V("unity", "unify");
                         case 2: return "couple"; case 3: return "triple"; default: return "many"; }
        }
        int hit(void) { return name(one)[3] - 't'; }"#,
    ),
    c(
        "table-of-functions",
        "int yes(void) { return one - 1; } int no(void) { return one + 1; }
        int (*const table[])(void) = {yes, V(yes, no), no};
        int hit(void) { return table[one](); }",
    ),
    c(
        "generated-table",
        "const struct { short code; const short *operands; } rows[] = {
            {1, (const short[]){1, 2, 0}}, {2, (const short[]){3, V(4, 5), 0}}};
        int hit(void) { return rows[one].operands[one] - 4; }",
    ),
    c(
        "jump-table",
        "int hit(void) {
            switch (one) {
            case 0: return one * 7 + 3;
            case V(1, 2): return one - 1;
            case V(2, 1): return one << 4;
            case 3: return one / 3 + 9;
            case 4: return one % 5 + 2;
            case 5: return one * one + 6;
            }
            return 8;
        }",
    ),
    c(
        "floating-constant",
        "int hit(void) { return one * V(1.25, 1.75) > 1.5; }",
    ),
    c(
        "first-value",
        "int counter = V(0, 1) * 2 + 1; int hit(void) { return --counter; }",
    ),
    c(
        "thread-value",
        "__thread int own = V(1, 2); int hit(void) { return --own; }",
    )
    .wide(),
    c(
        "bytes-after-a-zero",
        r#"int hit(void) { return ((char *)keep(V("abc\0def", "abc\0deg")))[6] - 'f'; }"#,
    ),
    c(
        "tail-of-a-string",
        r#"const char *tail(void) { return V("world", "worms"); }
        int hit(void) { return ((char *)keep(V("hello world", "hello worms")))[9] - 'l'; }"#,
    ),
    c(
        "before-the-start",
        "const int before[100] = {1}, table[4] = {1, V(2, 3), 3, 4}, after[100] = {1};
        const void *also(int n) { return n ? n > 1 ? after : before : table; }
        int hit(void) { return table[(long)(one + 'a') - 'a'] + table[one * 51L - 50] - 4; }",
    ),
    c(
        "held-before-the-start",
        "const int before[9] = {1}, table[4] = {1, V(2, 3), 3, 4}, after[9] = {1};
        const void *also(int n) { return n ? n > 1 ? after : before : table; }
        const int *volatile from_five = table - 5;
        int hit(void) { return from_five[one + 5] - 2; }",
    ),
    c(
        "before-the-start-in-a-loop",
        r#"int choose(int n) { switch (n) { case 0: return puts("a"); case 1: return one; case 2: return -one;
            case 3: return one * 9; case 4: return one / 3; case 5: return getpid(); } return 0; }
        const int table[40] = {1, V(2, 3), 3, 4};
        const void *also(void) { return table; }
        int hit(void) { int sum = -5; for (long i = 1; i <= one + 1; i++) sum += table[i - 1] * i; return sum; }"#,
    ),
    c(
        "far-before-the-start",
        "const char room[30000] = {1}; const int table[4] = {1, V(2, 3)}; const char more[30000] = {1};
        const void *also(int n) { return n ? n > 1 ? room : more : (const char *)table; }
        NOINLINE int look_up(long opcode) { return table[opcode - 5000]; }
        int hit(void) { return look_up(one + 5000) - 2; }",
    ),
    c(
        "the-end-before-a-string",
        r#"const int table[8] = {1, 2, 3, 4, 5, 6, 7, V(8, 9)};
        const void *also(int n) { return n ? (const void *)table : "a string that follows"; }
        int hit(void) { return ((int *)keep(table + 8))[-1] - 8; }"#,
    ),
    c(
        "more-after-a-zero",
        r#"int hit(void) { return ((char *)keep(V("abc\0def\0\0", "abc\0def\0g")))[8]; }"#,
    ),
    c("number-like-an-address", "int hit(void) { return ((long)keep((void *)V(0x400430, 0x400438)) & 0xff) - 0x30; }"),
    c(
        "only-the-end",
        "const int before[8] = {1}, table[8] = {1, 2, 3, 4, 5, 6, 7, V(8, 9)}, after[8] = {1};
        const void *also(int n) { return n ? n > 1 ? after : before : table; }
        int hit(void) { return ((int *)keep(table + 8))[-1] - 8; }",
    ),
    c(
        "own-section",
        r#"__attribute__((section("rows"), used)) const int first = 1, second = V(2, 3);
        extern const int __start_rows[], __stop_rows[];
        int hit(void) {
            int sum = -3;
            for (const int *row = (const int *)keep(__start_rows); row < __stop_rows; row++) sum += *row;
            return sum;
        }"#,
    ),
    c(
        "unexplained-byte",
        r#"__asm__(".section .rodata\n.type shown,@object\n.type hidden,@object\n"
            "shown: .byte 1\n.size shown,1\n.zero 8191\n"
            "hidden: .byte " V("0x10", "0x11") "\n.size hidden,1\n.text");
        extern const char shown[];
        int hit(void) { return ((char *)keep(shown))[8192] - 0x10; }"#,
    )
    .wide(),
    c(
        "other-variable",
        "NOINLINE int *place(int which) {
            if (which) { static int count; return &count; }
            static int count;
            return &count;
        }
        static int left, right;
        NOINLINE void raise_left(void) { left++; keep(&right); }
        int hit(void) { raise_left(); return *place(one) + V(left, right) - 1; }",
    ),
];

pub const CODE: &[Trap] = &[
    c("instruction", "int hit(void) { return one - V(1, 2); }"),
    c(
        "tiny-function",
        "NOINLINE int tiny(int n) { return V(n, -n); } int hit(void) { return tiny(one) - 1; }",
    ),
    c(
        "override",
        "struct Base { virtual int value() { return one - 1; } };
        struct Derived : Base { int V(other, value)() { return one; } };
        int hit() { Derived it; return ((Base *)keep((Base *)&it))->value(); }",
    )
    .cpp(),
    c(
        "catch",
        "struct A {}; struct B {};
        NOINLINE void fail(int n) { if (n) throw A(); throw B(); }
        int hit() { try { fail(one); } catch (V(A, B) &) { return 0; } catch (...) {} return 1; }",
    )
    .cpp(),
    c(
        "exception-through-a-stub",
        "NOINLINE int fail() { throw V(0, 1); }
        NOINLINE int pass() { return fail() + 1; }
        int hit() { try { return pass(); } catch (int value) { return value; } }",
    )
    .cpp(),
    c(
        "ifunc",
        r#"static int yes(void) { return 0; } static int no(void) { return 1; }
        int (*const both[])(void) = {yes, no};
        static void *choose(void) { return V(yes, no); }
        int chosen(void) __attribute__((ifunc("choose")));
        int hit(void) { return chosen(); }"#,
    )
    .wide(),
    c(
        "new-constructor",
        "int state; V(, __attribute__((constructor))) void start(void) { state = one; }
        int hit(void) { return state; }",
    )
    .wide(),
    c(
        "order-of-constructors",
        "int state; __attribute__((constructor(V(200, 400)))) void set(void) { state = one; }
        __attribute__((constructor(300))) void clear(void) { state = one - 1; }
        int hit(void) { return state; }",
    )
    .wide(),
    c(
        "exit-handler",
        "static void last(void) { _exit(one - V(1, 2)); } int hit(void) { atexit(last); exit(5); }",
    ),
    c(
        "thread",
        "static void *work(void *unused) { return (char *)0 + one - V(1, 0); }
        int hit(void) { pthread_t it; void *result; pthread_create(&it, 0, work, 0); pthread_join(it, &result); return !!result; }",
    ),
    c(
        "forked-child",
        "NOINLINE void child(void) { _exit(one - V(1, 0)); }
        int hit(void) { int status; if (!fork()) child(); wait(&status); return !!status; }",
    ),
    c(
        "crashing-child",
        "NOINLINE void child(void) { raise(V(SIGKILL, SIGTERM)); }
        int hit(void) { int status; if (!fork()) child(); wait(&status); return status != SIGKILL; }",
    ),
    c(
        "two-locals-of-one-name",
        r#"NOINLINE static int first(void) __asm__("local.1");
        NOINLINE static int second(void) __asm__("local.2");
        static int first(void) { return one - 1; } static int second(void) { return one * 5; }
        int both(void) { return first() + second(); }
        int hit(void) { return V(first, second)() + one - 1; }"#,
    ),
    c(
        "cold-part",
        r#"__attribute__((cold)) NOINLINE int rare(int n) { return n - one; }
        int hit(void) { if (__builtin_expect(one, 0)) return rare(V(1, 2)) * 3; return puts("usual"); }"#,
    ),
    c(
        "folded-functions",
        "NOINLINE static int left(int n) { return n * n * 3 - 3; }
        NOINLINE static int right(int n) { return n * n * 3 - V(3, 4); }
        int both(void) { return left(one) + right(one); } int hit(void) { return right(one) * 2; }",
    ),
    c(
        "tail-call",
        "NOINLINE int last(int n) { return n * one - V(1, 2); } int hit(void) { return last(one); }",
    ),
    c(
        "fall-through",
        r#"__asm__(".text\n.globl hit\n.type hit,@function\nhit: mov $7,%eax\n.size hit,.-hit\n"
            ".type rest,@function\nrest: sub $" V("7", "6") ",%eax\nret\n.size rest,.-rest");"#,
    ),
    c(
        "jump-into-the-first-bytes",
        r#"__asm__(".text\n.globl hit\n.type hit,@function\nhit: mov $7,%eax\njmp 1f\n.size hit,.-hit\n"
            ".type rest,@function\nrest: xor %eax,%eax\n1: sub $" V("7", "6") ",%eax\nret\n.size rest,.-rest");"#,
    ),
    c(
        "loop-in-the-first-bytes",
        r#"__asm__(".text\n.type down,@function\ndown: xor %eax,%eax\n1: inc %eax\ndec %edi\njnz 1b\n"
            "sub $" V("3", "2") ",%eax\nret\n.size down,.-down");
        int down(int); int hit(void) { return down(one + 2); }"#,
    ),
    c(
        "line-of-a-failed-assertion",
        "__attribute__((noreturn)) NOINLINE void fail(int line) { _exit(line - 70); }
        int hit(void) { if (keep(&one) && one) fail(V(70, 71)); return 1; }",
    ),
];

pub const LINKING: &[Trap] = &[
    c("library-function", "int value(void); int hit(void) { return value(); }")
        .with("volatile int two = 2; int value(void) { return two - V(2, 3); }"),
    c("other-thread-variable", "int value(void); int hit(void) { return value(); }").with(
        r#"__attribute__((visibility("hidden"))) __thread int a = 1, b = 2;
        int both(void) { return a++ + b++; } int value(void) { return V(a, b) - 1; }"#,
    ),
    c("library-data", "extern const int table[4]; int hit(void) { return table[one]; }")
        .with("const int table[4] = {1, V(0, 1)};")
        .wide(),
    c(
        "library-ifunc",
        "int chosen(void); int hit(void) { return chosen(); }",
    )
    .with(
        r#"static int yes(void) { return 0; } static int no(void) { return 1; }
        int (*const both[])(void) = {yes, no};
        NOINLINE static void *pick(volatile int n) { return n == V(1, 2) ? yes : no; }
        static void *choose(void) { return pick(1); }
        static int inner(void) __attribute__((ifunc("choose")));
        int chosen(void) { return inner(); }"#,
    )
    .wide(),
    c("override-of-the-c-library", "int anchor(void); int hit(void) { return anchor() + !getppid(); }")
        .with("int anchor(void) { return 0; } V(, int getppid(void) { volatile int n = 0; return n; })")
        .wide(),
    c(
        "override-of-a-library",
        "V(, int inner(void) { return one; }) int outer(void); int hit(void) { return outer(); }",
    )
    .with("__attribute__((weak)) int inner(void) { return 0; } int outer(void) { return inner() * 2; }")
    .wide(),
    c(
        "new-export-by-name",
        r#"int anchor(void); int hit(void) { return anchor() + !!dlsym(RTLD_DEFAULT, "extra"); }"#,
    )
    .with("int anchor(void) { return 0; } V(, int extra(void) { volatile int n = 0; return n; })"),
    c(
        "weak-import",
        "__attribute__((weak)) extern int extra(void); int anchor(void);
        int hit(void) { return anchor() + !!keep((void *)extra); }",
    )
    .with("int anchor(void) { return 0; } V(, int extra(void) { volatile int n = 0; return n; })")
    .wide(),
];
