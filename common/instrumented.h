/* common/instrumented.h: whether a sanitizer or coverage counting is built in. Their runtimes own
 * the allocator, write files at any time and trace their own process, so such a build is not
 * hardened. Nothing at run time can make a release build one. */
#pragma once

#ifdef __has_feature
#define HAS_FEATURE(name) __has_feature(name)
#else
#define HAS_FEATURE(name) 0
#endif

#if defined(__SANITIZE_ADDRESS__) || HAS_FEATURE(address_sanitizer)
#define CHECKS_ADDRESSES 1
#else
#define CHECKS_ADDRESSES 0
#endif

#if CHECKS_ADDRESSES || defined(__SANITIZE_THREAD__) || HAS_FEATURE(thread_sanitizer) ||           \
    defined(WITH_COVERAGE)
#define IS_INSTRUMENTED 1
#else
#define IS_INSTRUMENTED 0
#endif
