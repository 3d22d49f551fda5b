#define CATCH_CONFIG_RUNNER
#include "support/catch.hpp"
#ifndef XTAPE_CATCH2_V2
#include <catch2/catch_session.hpp>
#endif

// NOLINTNEXTLINE(bugprone-exception-escape): Catch2 reports what a test throws
int main(int argc, char** argv) { return Catch::Session().run(argc, argv); }
