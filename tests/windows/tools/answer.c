// With ANSWER it is a DLL. Without, it is a program that exits with that DLL's answer.
#ifdef ANSWER
__declspec(dllexport) int answer(void) { return ANSWER; }
#else
__declspec(dllimport) int answer(void);
int wmain(void) { return answer(); }
#endif
