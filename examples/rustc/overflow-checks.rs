// Addition is checked only when the flag asks for it.
// DEFINE: %{ir} = %rustc --crate-type lib -O --emit llvm-ir -o "%t/out.ll" "%s"
// RUN: mkdir "%t"
// RUN: %{ir} -C overflow-checks=on && %check "%s" < "%t/out.ll" --check-prefixes=BOTH,CHECKED
// RUN: %{ir} -C overflow-checks=off && %check "%s" < "%t/out.ll" --check-prefixes=BOTH,WRAPPING

// BOTH-LABEL:    @add(
// CHECKED:       @llvm.sadd.with.overflow.i32
// WRAPPING:      [[SUM:%.+]] = add i32
// WRAPPING-NEXT: ret i32 [[SUM]]
#[no_mangle]
pub fn add(a: i32, b: i32) -> i32 {
    a + b
}
