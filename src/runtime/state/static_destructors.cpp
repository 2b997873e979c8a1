// The runtime is linked with --wrap=__cxa_atexit, so none of its static objects is ever
// destroyed. The program may call CUDA from its own destructors and from other threads while it
// exits, and the library is never unloaded.
extern "C" int __wrap___cxa_atexit(void (* /*destructor*/)(void*), void* /*object*/, void* /*library*/) {
  return 0;
}
