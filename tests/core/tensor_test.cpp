#include <ddx/core/parallel.h>
#include <ddx/core/storage.h>
#include <support/helpers.h>

#include <cmath>
#include <random>

TEST_CASE("views share a buffer and clones do not") {
  const Tensor x = arange(6, DType::float32).reshape({2, 3}), copy = x.clone();
  CHECK(x.t().to_vector() == Floats{0, 3, 1, 4, 2, 5});
  CHECK(x.t().reshape({-1}).to_vector() == Floats{0, 3, 1, 4, 2, 5});
  CHECK(x.slice(1, -2, 99).to_vector() == Floats{1, 2, 4, 5});
  CHECK(x.slice(1, 2, 1).shape() == Shape{2, 0});
  CHECK(x.select(0, -1).expand({2, -1}).to_vector() == Floats{3, 4, 5, 3, 4, 5});
  x.t().select(0, 1).fill_(9);
  CHECK(x.to_vector() == Floats{0, 9, 2, 3, 9, 5});
  CHECK(copy.to_vector() == Floats{0, 1, 2, 3, 4, 5});
}

TEST_CASE("a copy of any chain of views holds what its strides say") {
  std::mt19937 random(1);
  const auto below = [&](int64_t n) { return static_cast<int64_t>(random() % n); };
  const Threads threads(3);
  for (int trial = 0; trial < 200; ++trial) {
    const Shape shape{1 + below(5), 1 + below(6), 1 + below(trial % 20 ? 7 : 9000)};
    Tensor x = arange(shape[0] * shape[1] * shape[2]).reshape(shape);
    for (int step = 0; step < 3; ++step) {
      const int64_t d = below(3);
      x = x.transpose(below(3), below(3));
      x = x.slice(d, below(x.size(d)) / 2, x.size(d), 1 + below(2));
    }
    x = x.unsqueeze(1).expand({x.size(0), 2, x.size(1), x.size(2)});
    Ints expected;
    for (int64_t i = 0; i < x.numel(); ++i) {
      int64_t at = 0;
      for (int64_t d = 3, rest = i; d >= 0; rest /= x.size(d--)) {
        at += rest % x.size(d) * x.stride(d);
      }
      expected.push_back(*x.data<int64_t>() + at);
    }
    REQUIRE(x.to_vector<int64_t>() == expected);
  }
}

TEST_CASE("a copy between overlapping views reads before it writes") {
  Tensor x = arange(4, DType::float32).reshape({2, 2});
  x.copy_(x.t());
  CHECK(x.to_vector() == Floats{0, 2, 1, 3});
}

TEST_CASE("floats become integers by truncating, and saturate") {
  const Tensor x = tensor({-1.9f, 2.9f, 300, NAN, INFINITY});
  CHECK(x.to_vector<int64_t>() == Ints{-1, 2, 300, 0, INT64_MAX});
  CHECK(x.to(DType::uint8).to_vector() == Floats{0, 2, 255, 0, 255});
}

TEST_CASE("mistakes with tensors are named") {
  const Tensor x = zeros({2, 3});
  CHECK_THROWS_WITH(x.reshape({4, -1}), Says("6 elements of [2, 3] as [4, -1]"));
  CHECK_THROWS_WITH(x.reshape({-1, -1}), Says("more than one -1"));
  CHECK_THROWS_WITH(x.permute({0, 0}), Says("each dimension of [2, 3] once"));
  CHECK_THROWS_WITH(x.select(1, 3), Says("no index 3"));
  CHECK_THROWS_WITH(x.size(2), Says("no dimension 2"));
  CHECK_THROWS_WITH(x.expand({4, 3}), Says("[2, 3] to [4, 3]"));
  CHECK_THROWS_WITH(x.expand({2, 2, 3}).fill_(1), Says("expanded"));
  CHECK_THROWS_WITH(x.as_strided({2, 3}, {3, 1}, 1), Says("leaves the buffer"));
  CHECK_THROWS_WITH(x.as_strided({1}, {1}, 6), Says("leaves the buffer"));
  CHECK_THROWS_WITH(x.as_strided({1}, {1}, -1), Says("leaves the buffer"));
  CHECK_THROWS_WITH(x.as_strided({5}, {1LL << 62}), Says("leaves the buffer"));
  CHECK_THROWS_WITH(x.item(), Says("[2, 3]"));
  CHECK_THROWS_WITH(x.data<int64_t>(), Says("holds float32, not int64"));
  CHECK_THROWS_WITH(Tensor().to_vector(), Says("undefined"));
  CHECK_THROWS_WITH(empty({-1}), Says("negative"));
  CHECK_THROWS_WITH(empty({1LL << 40, 1LL << 40}), Says("over 2^48"));
  CHECK_THROWS_WITH(empty({1LL << 46}), Says("out of memory"));
  CHECK_THROWS_WITH(empty(Shape(9, 1)), Says("at most 8"));
  if (!is_available(Device::cuda)) CHECK_THROWS_AS(x.to(Device::cuda), Error);
}

TEST_CASE("tensors print in columns, and large ones in part") {
  CHECK(to_string(tensor({1, -20.5f, 3, 4}).reshape({2, 2})) ==
        "tensor([[  1.0000, -20.5000],\n"
        "        [  3.0000,   4.0000]])");
  CHECK(to_string(arange(2000)) ==
        "tensor([   0,    1,    2, ..., 1997, 1998, 1999], shape=[2000], dtype=int64)");
  CHECK(to_string(full({}, 1e-7)) == "tensor(1.0000e-07)");
  CHECK(to_string(zeros({0, 3})) == "tensor([], shape=[0, 3])");
}

TEST_CASE("a freed buffer is used again") {
  zeros({1000});
  const int64_t before = detail::device_allocations();
  zeros({999});
  CHECK(detail::device_allocations() == before);
}

TEST_CASE("a buffer goes back to the allocator that it came from") {
  Tensor cached = empty({1000}), guarded;
  {
    const lab::GuardedMemory guard;
    guarded = empty({1000});
    CHECK(std::isnan(*guarded.data()));
    cached = {};
  }
  const float* past_the_end = guarded.data() + 1000;
  CHECK(!lab::outside_buffer(past_the_end, 4).empty());
  const int64_t before = detail::device_allocations();
  empty({1000});
  CHECK(detail::device_allocations() == before);
  guarded = {};
  CHECK(lab::outside_buffer(past_the_end, 4).empty());
}

TEST_CASE("random numbers depend on the seed, not on the threads") {
  const auto draw = [](uint64_t seed, int count) {
    const Threads threads(count);
    manual_seed(seed);
    return randn({50000}).to_vector();
  };
  CHECK(draw(1, 1) == draw(1, 3));
  CHECK(draw(1, 1) != draw(2, 1));
  CHECK(rand({4}).to_vector() != rand({4}).to_vector());
}

TEST_CASE("random numbers have their distribution's moments") {
  manual_seed(3);
  const auto moment = [](const Tensor& x, int power) {
    return ops::mean(ops::pow(x, power)).item();
  };
  const Tensor normal = randn({400000}), flat = rand({400000}, -1, 1);
  CHECK(moment(normal, 1) == Approx(0).margin(0.01));
  CHECK(moment(normal, 2) == Approx(1).margin(0.01));
  CHECK(moment(normal, 4) == Approx(3).margin(0.06));
  CHECK(moment(flat, 2) == Approx(1.0 / 3).margin(0.003));
  CHECK(moment(ops::mul(flat.slice(0, 1, 400000), flat.slice(0, 0, -1)), 1) ==
        Approx(0).margin(0.003));
  CHECK(moment(randint(-1, 4, {400000}), 1) == Approx(1).margin(0.01));
}

TEST_CASE("rand never gives its upper bound") {
  manual_seed(0);
  CHECK(ops::amax(rand({1000}, 1e6f, 1e6f + 1)).item() < 1e6f + 1);  // floats are 1/16 apart there
}

TEST_CASE("a parallel loop covers each index once") {
  const Threads threads(GENERATE(1, 2, 5));
  for (const int count : {0, 1, 3, 1001}) {
    Ints visits(count);
    parallel_for(count, 1 << 20, [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i) ++visits[i];
    });
    CHECK(visits == Ints(count, 1));
  }
}

TEST_CASE("memory in use follows the tensors that live, and the peak remembers") {
  using namespace detail;
  const int64_t before = memory_in_use(Device::cpu);
  reset_peak_memory(Device::cpu);
  {
    const Tensor a = empty({1000}), view = a.slice(0, 0, 10), b = empty({10}, DType::int64);
    CHECK(memory_in_use(Device::cpu) - before == 4080);
  }
  CHECK(memory_in_use(Device::cpu) == before);
  CHECK(peak_memory(Device::cpu) - before == 4080);
  reset_peak_memory(Device::cpu);
  CHECK(peak_memory(Device::cpu) == before);
}
