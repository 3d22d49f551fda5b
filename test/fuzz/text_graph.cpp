// GraphDefs in text form, read and linked.
#include "graph/linked_graph.hpp"
#include "target.hpp"

void xtape::fuzz::parse(std::string_view input) {
  const detail::LinkedGraph graph(detail::parse_binary_graph_def(detail::text_to_binary(input)));
}
