/* common/instrumented.h: whether a sanitizer or coverage counting is built in. Their runtimes own
 * the allocator, write files at any time and trace their own process, so such a build is not
 * hardened. Nothing at run time can make a release build one. */
#pragma once

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(WITH_COVERAGE)
#define IS_INSTRUMENTED 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define IS_INSTRUMENTED 1
#endif
#endif

#ifndef IS_INSTRUMENTED
#define IS_INSTRUMENTED 0
#endif
