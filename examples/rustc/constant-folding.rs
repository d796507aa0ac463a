// The optimiser works a loop over constants out at compile time.
// RUN: mkdir "%t"
// RUN: %rustc --crate-type lib -O --emit llvm-ir -o "%t/out.ll" "%s"
// RUN: %check "%s" < "%t/out.ll"

// CHECK-LABEL: @sum_to_hundred(
// CHECK-NOT:   br
// CHECK:       ret i32 5050
#[no_mangle]
pub fn sum_to_hundred() -> u32 {
    (1..101).sum()
}
