#include <ddx/autograd/node.h>
#include <support/helpers.h>

TEST_CASE("a node used twice gets both gradients") {
  const Variable a = leaf({1}), b = a + a, c = b + b;
  c.backward();
  CHECK(a.grad().item() == 4);
}

TEST_CASE("a second backward is refused and changes nothing") {
  const Variable a = leaf({3}), other = leaf({1}), square = a * a;
  square.backward();
  CHECK_THROWS_WITH(square.backward(), Says("freed this graph"));
  CHECK_THROWS_WITH((square + other).backward(), Says("backward of mul"));
  CHECK(a.grad().item() == 6);
  CHECK(!other.grad().defined());
  (a * a).backward();  // a new graph adds to the gradient
  CHECK(a.grad().item() == 12);
}

TEST_CASE("a chain of a million additions is walked and freed without recursion") {
  const Variable start = leaf({0}), one = ones({1});
  Variable x = start;
  for (int i = 0; i < 1'000'000; ++i) x = x + one;
  CHECK(x.item() == 1e6f);
  if (GENERATE(true, false)) {
    x.backward();
    CHECK(start.grad().item() == 1);
  }
}

TEST_CASE("so is a chain whose rules hold on to their inputs") {
  Variable x = leaf({2});
  for (int i = 0; i < 100'000; ++i) {
    x = record("same", x.value(), Rule{x, [x](auto& grad) { return grad; }});
  }
  CHECK(x.item() == 2);
}

TEST_CASE("broadcasting is undone") {
  const Variable a(ones({4, 1}), true), b(ones({1, 3}), true);
  sum(a * b).backward();
  CHECK((a.grad().shape() == Shape{4, 1} && a.grad().to_vector() == Floats(4, 3)));
  CHECK((b.grad().shape() == Shape{1, 3} && b.grad().to_vector() == Floats(3, 4)));
}

TEST_CASE("an overwritten input is noticed, through any view and by any writer") {
  Variable w = leaf({1, 2});
  const Variable y = sum(w * w);
  Tensor view = w.value().select(0, 1);
  switch (GENERATE(0, 1, 2)) {
    case 0: view.fill_(5); break;
    case 1: *view.mutable_data() = 5; break;
    default: w.set_grad(ones({2})), optim::AdamW({w}).step();
  }
  CHECK_THROWS_WITH(y.backward(),
                    Says("backward of mul: a [2] tensor that it needs was overwritten"));
}

TEST_CASE("a repeated index adds up", "[any device]") {
  on_every_stage("embedding_backward", [] {
    const Variable table(filled({2, 1}, 0), true);
    embedding(ints({0, 0}), table).backward(floats({1, 2}).reshape({2, 1}));
    CHECK(table.grad().to_vector() == Floats{3, 0});
  });
}

TEST_CASE("no two gradients share memory") {
  const Variable a = leaf({1, 1}), b = leaf({1, 1});
  const Tensor upstream = ones({2});
  (a + b).backward(upstream);
  a.grad().fill_(7);
  CHECK(b.grad().to_vector() == Floats{1, 1});
  CHECK(upstream.to_vector() == Floats{1, 1});
}

TEST_CASE("summing and clipping gradients never write to a tensor that someone holds") {
  Variable a = leaf({1, 1});
  const Tensor upstream = floats({3, 4});
  (a + a + a).backward(upstream);
  const Tensor first = a.grad();
  (a + a).backward(upstream);
  const Tensor second = a.grad();
  optim::clip_grad_norm_({a}, 5);
  CHECK(upstream.to_vector() == Floats{3, 4});
  CHECK(first.to_vector() == Floats{9, 12});
  CHECK(second.to_vector() == Floats{15, 20});
  expect(a.grad(), {3, 4});  // not exactly: the norm has 1e-6 added, as in PyTorch
}

TEST_CASE("a hook is shown each leaf once, when its gradient is whole") {
  const Variable tied = leaf({3}), late = leaf({2});
  Floats shown;
  const auto hook = [&](const detail::Node& node) { shown.push_back(node.grad.item()); };
  detail::backward((tied * tied + tied) * late, {}, hook);
  CHECK(shown == Floats{12, 14});
  detail::backward(late, {}, hook);  // a result that is itself a leaf
  CHECK(shown == Floats{12, 14, 13});
}

TEST_CASE("detach and NoGradGuard stop the gradient") {
  const Variable x = leaf({3});
  (x * x.detach()).backward();
  CHECK(x.grad().item() == 3);
  {
    const NoGradGuard outer;
    { const NoGradGuard inner; }
    CHECK_THROWS_WITH((x * x).backward(), Says("NoGradGuard"));
  }
  CHECK((x * x).requires_grad());
}

TEST_CASE("misuse of autograd is named") {
  const Variable x = leaf({1, 2});
  CHECK_THROWS_WITH((x * 2).backward(), Says("[2] needs a gradient"));
  CHECK_THROWS_WITH((x * 2).grad(), Says("only leaves"));
  CHECK_THROWS_WITH(Variable(arange(2), true), Says("float32"));
  const Variable wrong = record("mine", ones({}), Rule{x, [](auto&) { return ones({3}); }});
  CHECK_THROWS_WITH(wrong.backward(),
                    Says("backward of mine: a rule gave a gradient of [3] for an input of [2]"));
}

TEST_CASE("a fused backward may have one input, and its lack of memory keeps its type") {
  const Variable x(ones({2}), true);
  const Variable y = record("greedy", ones({}), {x}, [](const Tensor&) -> std::vector<Tensor> {
    throw OutOfMemory("no room");
  });
  CHECK_THROWS_AS(y.backward(), OutOfMemory);
}

TEST_CASE("ties share the gradient") {
  const Variable x = leaf({2, 1, 2}), y = leaf({2, 3, 0});
  (amax(x) + sum(maximum(x.detach(), y))).backward();
  CHECK(x.grad().to_vector() == Floats{0.5, 0, 0.5});
  CHECK(y.grad().to_vector() == Floats{0.5, 1, 0});
}

TEST_CASE("dropout keeps the mean, and draws a new mask each time") {
  manual_seed(1);
  const Tensor x = ones({100000}), y = dropout(x, 0.3f).value();
  CHECK(ops::mean(ops::eq(y, zeros({}))).item() == Approx(0.3).margin(0.006));
  CHECK(ops::mean(y).item() == Approx(1).margin(0.01));
  CHECK(dropout(x, 0.3f).value().to_vector() != y.to_vector());
  CHECK(dropout(x, 0.3f, false).value().to_vector() == x.to_vector());
  CHECK(ops::sum(dropout(x, 1).value()).item() == 0);
}
