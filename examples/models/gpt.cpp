// GPT-2's network (Radford and others), small, reading one character at a time.
// B is the batch, T the positions in a window of text, and C the width of the vector at each.
#include <ddx/models/choices.h>
#include <ddx/models/language.h>

namespace ddx::models {
namespace {

struct Config {
  int64_t vocabulary, positions, layers, heads, width;
  Activation activation;
  float dropout;
};

nn::Linear dense(int64_t in, int64_t out, float std = kSpread) {
  nn::Linear layer = with_normal_weights(nn::Linear(in, out), std);
  layer.bias.set_value(zeros({out}));
  return layer;
}

nn::Linear projection(int64_t in, const Config& c) {
  return dense(in, c.width, projection_spread(c.layers));
}

// Each position gathers from those before it, and then thinks about what it has on its own.
struct Block : nn::Module {
  explicit Block(const Config& c)
      : heads(c.heads),
        activation(c.activation),
        drop(register_module("drop", nn::Dropout(c.dropout))),
        ln_1(register_module("ln_1", nn::LayerNorm(c.width))),
        ln_2(register_module("ln_2", nn::LayerNorm(c.width))),
        qkv(register_module("attn.c_attn", dense(c.width, 3 * c.width))),
        mix(register_module("attn.c_proj", projection(c.width, c))),
        up(register_module("mlp.c_fc", dense(c.width, 4 * c.width))),
        down(register_module("mlp.c_proj", projection(4 * c.width, c))) {}

  // [listing block]
  Variable forward(const Variable& in) override {
    const Variable x = in + drop(mix(self_attention(qkv(ln_1(in)), heads, {.is_causal = true})));
    return x + drop(down(activation(up(ln_2(x)))));
  }
  // [end]

  // [listing extend]
  // The same for new positions alone. The keys and values of those before are in `cache`.
  Variable extend(const Variable& in, KvCache& cache) {
    const Variable all = split_heads(qkv(ln_1(in)), 3 * heads);
    const auto third = [&](int64_t i) { return slice(all, 1, i * heads, (i + 1) * heads); };
    const Variable x = in + mix(cache.attend(third(0), third(1), third(2)));
    return x + down(activation(up(ln_2(x))));
  }
  // [end]

  int64_t heads;
  Activation activation;
  nn::Dropout& drop;
  nn::LayerNorm &ln_1, &ln_2;
  nn::Linear &qkv, &mix, &up, &down;
};

struct Gpt : LanguageModel {
  explicit Gpt(const Config& c)
      : tokens(register_module("wte", with_normal_weights(nn::Embedding(c.vocabulary, c.width)))),
        positions(register_module("wpe", with_normal_weights(nn::Embedding(c.positions, c.width)))),
        drop(register_module("drop", nn::Dropout(c.dropout))),
        ln_f(register_module("ln_f", nn::LayerNorm(c.width))) {
    for (int64_t i = 0; i < c.layers; ++i) {
      blocks.push_back(&register_module("h." + std::to_string(i), Block(c)));
    }
  }

  // [listing model]
  // Tokens [B, T] to a score for each possible next token, [B, T, vocabulary].
  Variable forward(const Variable& text) override {
    Variable x = drop(tokens(text) + slice(positions.weight, 0, 0, text.size(1)));  // [B, T, C]
    for (Block* block : blocks) x = block->forward(x);
    return linear(ln_f(x), tokens.weight);  // the same table turns vectors back into tokens
  }
  // [end]

  Variable extend(const Variable& text, std::vector<KvCache>& caches) override {
    const int64_t first = caches.at(0).length(), count = text.size(1);
    Variable x = tokens(text) + slice(positions.weight, 0, first, first + count);
    for (size_t i = 0; i < blocks.size(); ++i) x = blocks[i]->extend(x, caches.at(i));
    return linear(ln_f(slice(x, 1, count - 1, count)), tokens.weight);
  }

  nn::Embedding &tokens, &positions;
  nn::Dropout& drop;
  nn::LayerNorm& ln_f;
  std::vector<Block*> blocks;
};

std::shared_ptr<nn::Module> build(const Settings& settings) {
  const Design& design = settings.design;
  const int64_t heads = design.sizes.at("heads");
  return std::make_shared<Gpt>(Config{design.preparation().outputs, design.sizes.at("positions"),
                                      design.sizes.at("layers"), heads, heads * head_width(design),
                                      make_activation(design), dropout_rate(settings)});
}

}  // namespace

Recipe gpt() {
  return {
      .name = "gpt",
      .summary = "a small transformer that writes text",
      .defaults = language_design(/*for_gpu=*/false, "gelu"),
      .build = build,
      .prepare = [](Settings settings) { return language_experiment(std::move(settings), build); },
      .for_gpu = language_design(/*for_gpu=*/true, "gelu"),
      .derive = derive_positions,
      .reads = Reads::text,
  };
}

}  // namespace ddx::models
