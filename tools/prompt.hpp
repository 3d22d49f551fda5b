// What tools/repl loads after xtape itself.
using namespace xtape;
