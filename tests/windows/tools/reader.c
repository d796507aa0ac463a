// Reads its second word in the way that its first names. Most ways succeed if the file has "good".
#include <winsock2.h>

#include <stdio.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>

static int read_file(const wchar_t *path) {
  char text[5] = "";
  FILE *file = _wfopen(path, L"rb");
  return !file || fread(text, 1, 4, file) != 4 || strcmp(text, "good");
}

static DWORD WINAPI read_in_thread(void *path) { return read_file(path); }

static DWORD run(const wchar_t *start, const wchar_t *last, DWORD flags) {
  static wchar_t line[1 << 12];
  _snwprintf(line, 1 << 12, L"%ls \"%ls\"", start, last);
  STARTUPINFOW startup = {.cb = sizeof startup};
  PROCESS_INFORMATION started;
  DWORD code;
  if (!CreateProcessW(0, line, 0, 0, !(flags & DETACHED_PROCESS), flags, 0, 0, &startup, &started)) return 127;
  if (flags & DEBUG_ONLY_THIS_PROCESS) DebugActiveProcessStop(started.dwProcessId);
  if (flags & DETACHED_PROCESS) return Sleep(1000), 0;
  WaitForSingleObject(started.hProcess, INFINITE);
  GetExitCodeProcess(started.hProcess, &code);
  return code;
}

// Makes a function of kernelbase.dll return 0, in this process.
static void disable(const char *name) {
  void *function = (void *)GetProcAddress(GetModuleHandleA("kernelbase"), name);
  WriteProcessMemory(GetCurrentProcess(), function, "\x31\xc0\xc3", 3, NULL);
}

int wmain(int count, wchar_t **words) {
  const wchar_t *path = words[count > 2 ? 2 : 1];
  static wchar_t other[1 << 12];
  WIN32_FIND_DATAW found;
#define IS(name) (!wcscmp(words[1], L"" name))

  if (IS("plainly")) return read_file(path);
  if (IS("in-child")) return run(L"reader plainly", path, 0);
  if (IS("in-grandchild")) return run(L"reader in-child", path, 0);
  if (IS("after-breakaway")) return run(L"reader plainly", path, CREATE_BREAKAWAY_FROM_JOB);
  if (IS("as-debugger")) return run(L"reader plainly", path, DEBUG_ONLY_THIS_PROCESS);
  if (IS("after-losing-messages")) return disable("TransactNamedPipe"), read_file(path);
  if (IS("after-closing-pipes")) {
    for (size_t handle = 4; handle < 1024; handle += 4)
      if (GetFileType((HANDLE)handle) == FILE_TYPE_PIPE) CloseHandle((HANDLE)handle);
    return read_file(path);
  }
  if (IS("in-thread")) {
    DWORD code;
    HANDLE thread = CreateThread(0, 0, read_in_thread, words[2], 0, 0);
    WaitForSingleObject(thread, INFINITE);
    return GetExitCodeThread(thread, &code), code;
  }
  if (IS("by-short-name")) return !GetShortPathNameW(path, other, 1 << 12) || read_file(other);
  if (IS("verbatim")) return _snwprintf(other, 1 << 12, L"\\\\?\\%ls", path), read_file(other);
  if (IS("in-capitals")) return read_file(_wcsupr(words[2]));
  if (IS("by-link")) return !CreateHardLinkW(words[3], path, 0) || read_file(words[3]);
  if (IS("by-moving")) {
    if (!MoveFileW(path, words[3])) return 1;
    return !CopyFileW(words[3], path, TRUE) || read_file(words[3]);
  }
  if (IS("as-library")) {
    FARPROC answer = GetProcAddress(LoadLibraryW(path), "answer");
    return !answer || answer();
  }

  if (IS("count") || IS("size") || IS("spelling")) {
    HANDLE search = FindFirstFileW(path, &found);
    if (search == INVALID_HANDLE_VALUE) return 1;
    if (IS("spelling")) return wcscmp(found.cFileName, words[3]) != 0;
    int total = 0;
    do total += IS("count") ? 1 : found.nFileSizeLow;
    while (FindNextFileW(search, &found));
    return total != _wtoi(words[3]);
  }
  if (IS("linger")) return Sleep(600 * 1000), 0;
  if (IS("by-program")) return run(path, L"own-pipe", 0);
  if (IS("start")) return run(path, L"linger", DETACHED_PROCESS);
  if (IS("volume")) return CreateFileW(path, 0, 7, 0, OPEN_EXISTING, 0, 0), 0;
  if (IS("own-pipe")) {
    HANDLE reader, writer;
    return !CreatePipe(&reader, &writer, 0, 0);
  }
  if (IS("socket")) {
    WSADATA data;
    return WSAStartup(0x202, &data) || socket(AF_INET, SOCK_STREAM, 0) == INVALID_SOCKET;
  }
  return 126;
}
