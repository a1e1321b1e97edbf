// This is C, because in C++ the cleanup handler would be a destructor. The extension has its own
// copy of the unwinder, which cannot take over from the one that pthread_exit starts.

#include <Python.h>

#include <pthread.h>
#include <unistd.h>

static void sleepForEver(void *unused) {
  (void)unused;
  for (;;)
    pause();
}

void pumiceTakeGil(PyThreadState *state) {
  pthread_cleanup_push(sleepForEver, NULL);
  PyEval_RestoreThread(state);
  pthread_cleanup_pop(0);
}
