// The derivatives of products whose factors are zero, huge or tiny.
#include <cmath>

#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/random.hpp"
#include "xtape/reduction.hpp"

namespace xtape::testing {
namespace {

Tensor whole_product(const Tensor& x) { return reduce_prod(x); }
Tensor last_product(const Tensor& x) { return cumprod(x, 0)[-1]; }

}  // namespace

TEST_CASE("the derivatives of a product do not overflow on the way") {
  for (const auto& [dtype, big] : {std::pair{float32, 0x1p100}, std::pair{float64, 0x1p900}}) {
    for (const Function& f : {Function(whole_product), Function(last_product)}) {
      CHECK_VALUES(grad(f)(constant({0.0, 0.0, big, big}, dtype)), {0, 0, 0, 0});
      CHECK_VALUES(grad(f)(constant({big, big, 0.0, 1 / big}, dtype)), {0, 0, big, 0});
      const Tensor balanced = constant({big, big, 1 / big, 1 / big}, dtype);
      CHECK_VALUES(grad(f)(balanced) * balanced, {1, 1, 1, 1});
      CHECK_VALUES(grad(f)(constant({big, big}, dtype)), {big, big});
      const Tensor x = constant({0.0, big, big, 0.0, 1 / big}, dtype);
      CHECK_VALUES(hessian(f, x)[0], {0, 0, 0, big, 0});
      CHECK_VALUES(jvp(f, x, ones_like(x)).tangent, {0});
    }
  }
  CHECK_VALUES(grad(whole_product)(constant({{0.F, 0.F}, {1e20F, 1e20F}})), {0, 0, 0, 0});
}

TEST_CASE("each line of a product's gradient is right, whatever its neighbours hold") {
  const Tensor plain = 1 + 0.1 * random::Generator(2).normal({2, 9, 70}, float64);
  const Tensor x = where(plain > 1.2, 0, plain);
  for (const int axis : {0, 1, 2}) {
    for (const Function& f :
         std::vector<Function>{[&](const Tensor& v) { return reduce_prod(v, axis); },
                               [&](const Tensor& v) { return cumprod(v, axis); },
                               [&](const Tensor& v) {
                                 return cumprod(v, axis, {true, true});
                               }}) {
      // Complex numbers take none of the short cuts.
      const Tensor expected =
          grad([&](const Tensor& v) { return real(f(cast(v, complex128))); })(x);
      CHECK_TENSOR(grad(f)(x), expected, 1e-13);
      CHECK_TENSOR(grad(f)(cast(x, float32)), cast(expected, float32), 1e-5);
    }
  }
}

TEST_CASE("products have derivatives of every order, along any axes") {
  const Tensor x = round(random::Generator(1).normal({2, 2, 3}, float64));
  const MultiFunction products = [](const Tensors& in) -> Tensors {
    return {reduce_prod(in[0], {0, 2}), reduce_prod(in[0], {0, 1}, true),
            cumprod(in[0], 2, {true, false}), cumprod(in[0], 1, {true, true})};
  };
  CHECK_NOTHROW(check_gradients(products, {x}, 3));
  CHECK_NOTHROW(check_gradients(products, {complex(x, square(x))}, 2));
}

}  // namespace xtape::testing
