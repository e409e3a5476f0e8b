// Wine 8 lacks this DLL, from which packages written in Rust take their random numbers.
#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE* bytes, SIZE_T count) {
  return RtlGenRandom(bytes, (ULONG)count);
}
