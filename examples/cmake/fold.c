// Folds constants: each line of the input that is like "2 + 3" becomes its value.
#include <stdio.h>

int main(void) {
  char line[256], operation;
  int left, right;
  while (fgets(line, sizeof line, stdin)) {
    if (sscanf(line, "%4d %c %4d", &left, &operation, &right) != 3)
      continue;
    if (operation == '+')
      printf("= %d\n", left + right);
    else if (operation == '*')
      printf("= %d\n", left * right);
    else
      printf("kept: %s", line);
  }
  return 0;
}
