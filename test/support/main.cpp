#define CATCH_CONFIG_RUNNER
#include "support/catch.hpp"
#ifndef XTAPE_CATCH2_V2
#include <catch2/catch_session.hpp>
#endif

int main(int argc, char** argv) { return Catch::Session().run(argc, argv); }
