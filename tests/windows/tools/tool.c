// The programs that the suites run. The action is the program's name, or for `tool` its first word.
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <wchar.h>
#include <windows.h>

static void print(const wchar_t *before, const wchar_t *text, const wchar_t *after) {
  const wchar_t *parts[] = {before, text, after};
  for (int i = 0; i < 3; i++) {
    static char bytes[1 << 17];
    WideCharToMultiByte(CP_UTF8, 0, parts[i], -1, bytes, sizeof bytes, NULL, NULL);
    fputs(bytes, stdout);
  }
}

// What follows the first word of a command line.
static wchar_t *rest(wchar_t *line) {
  line += *line == L'"' ? wcscspn(line + 1, L"\"") + 2 : wcscspn(line, L" ");
  return line + wcsspn(line, L" ");
}

static HANDLE start(const wchar_t *program, const wchar_t *words, BOOL shares_streams) {
  static wchar_t line[1 << 15];
  _snwprintf(line, 1 << 15, L"%ls %ls", program, words);
  STARTUPINFOW startup = {.cb = sizeof startup};
  PROCESS_INFORMATION started;
  DWORD flags = shares_streams ? 0 : DETACHED_PROCESS;
  wchar_t *trimmed = line + wcsspn(line, L" ");
  if (!CreateProcessW(0, trimmed, 0, 0, shares_streams, flags, 0, 0, &startup, &started))
    ExitProcess(127);
  return started.hProcess;
}

static DWORD finish(HANDLE process) {
  DWORD code;
  WaitForSingleObject(process, INFINITE);
  GetExitCodeProcess(process, &code);
  return code;
}

static int write_file(const wchar_t *path, const char *text) {
  FILE *file = _wfopen(path, L"ab");
  return !file || fputs(text, file) < 0 || fclose(file);
}

int wmain(int count, wchar_t **words) {
  _setmode(1, _O_BINARY);
  wchar_t action[MAX_PATH], **end = words + count;
  _wsplitpath(*words++, NULL, NULL, action, NULL);
  if (!_wcsicmp(action, L"tool") && *words) wcscpy(action, *words++);
#define IS(name) (!_wcsicmp(action, L"" name))

  if (IS("true") || IS("false")) return IS("false");
  if (IS("exit")) ExitProcess(wcstoul(*words, NULL, 0));
  if (IS("crash")) *(volatile int *)0 = 0;
  if (IS("sleep")) return Sleep(1000 * _wtoi(*words)), 0;
  if (IS("[")) return wcscmp(words[0], words[2]) != 0;
  if (IS("not")) {
    BOOL wants_crash = !wcscmp(*words, L"--crash");
    wchar_t *line = rest(GetCommandLineW());
    DWORD code = finish(start(L"", wants_crash ? rest(line) : line, TRUE));
    return wants_crash ? code < 0xC0000000 : code == 0 || code >= 0xC0000000;
  }
  // LLVM's own is not to be had for Wine. This passes for it, so that floodlit will stand in.
  if (IS("FileCheck")) {
    if (*words && !wcscmp(*words, L"--version"))
      return puts("LLVM version 21.1.8\n  Optimized build.") < 0;
    return finish(start(L"floodlit filecheck", rest(GetCommandLineW()), TRUE));
  }

  if (IS("line")) return print(L"", GetCommandLineW(), L"\n"), 0;
  if (IS("words") || IS("echo")) {
    for (; words < end; words++) {
      if (IS("words")) print(L"<", *words, L">\n");
      else print(L"", *words, words + 1 < end ? L" " : L"\n");
    }
    return 0;
  }
  if (IS("variable")) return _wgetenv(*words) ? (print(L"<", _wgetenv(*words), L">\n"), 0) : 1;
  if (IS("crlf")) return fputs("one\r\ntwo\r\n", stdout) < 0;

  if (IS("touch") || IS("put")) {
    while (words < end)
      if (write_file(*words++, IS("touch") ? "" : "text\n")) return 1;
    return 0;
  }
  if (IS("exists")) return GetFileAttributesW(*words) == INVALID_FILE_ATTRIBUTES;
  if (IS("await")) {
    while (GetFileAttributesW(*words) == INVALID_FILE_ATTRIBUTES) Sleep(200);
    return 0;
  }
  if (IS("protect")) return !SetFileAttributesW(*words, FILE_ATTRIBUTE_READONLY);
  if (IS("remove")) return !DeleteFileW(*words);
  if (IS("output-is-file")) return GetFileType(GetStdHandle(STD_OUTPUT_HANDLE)) != FILE_TYPE_DISK;
  if (IS("output-can-be-cut")) return !SetEndOfFile(GetStdHandle(STD_OUTPUT_HANDLE));

  // Three that linger: this one, its child, and a grandchild whose parent has gone.
  if (IS("orphan")) return start(L"tool", L"linger", FALSE), 0;
  if (IS("linger")) {
    if (*words) {
      finish(start(L"tool", L"orphan", FALSE));
      start(L"tool", L"linger", FALSE);
    }
    return Sleep(600 * 1000), 0;
  }
  return 126;
}
