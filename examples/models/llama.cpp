// Llama's network (Touvron and others), small. It is gpt.cpp with four changes:
//
//   RMSNorm for layer norm, and no biases anywhere
//   positions turn the queries and keys, and have no table of their own
//   several query heads share each head of keys and values
//   the perceptron has a gate (SwiGLU)
//
// The parameters have the names and shapes that Hugging Face gives them.
#include <ddx/core/numbers.h>
#include <ddx/models/choices.h>
#include <ddx/models/language.h>
#include <ddx/models/rotary.h>

#include <fmt/format.h>

namespace ddx::models {
namespace {

struct Config {
  int64_t vocabulary, layers, width, heads, kv_heads, head_width, mlp_width;
  float eps;
  bool tied;
  Activation activation;
  float dropout;
};

nn::Linear dense(int64_t in, int64_t out, float std = kSpread) {
  return with_normal_weights(nn::Linear(in, out, /*with_bias=*/false), std);
}

nn::Linear projection(int64_t in, const Config& c) {
  return dense(in, c.width, projection_spread(c.layers));
}

struct Block : nn::Module {
  Block(const Config& c, Rotary& rotary)
      : c(c),
        rotary(rotary),
        drop(register_module("drop", nn::Dropout(c.dropout))),
        norm_1(register_module("input_layernorm", nn::RMSNorm(c.width, c.eps))),
        norm_2(register_module("post_attention_layernorm", nn::RMSNorm(c.width, c.eps))),
        query(register_module("self_attn.q_proj", dense(c.width, c.heads * c.head_width))),
        key(register_module("self_attn.k_proj", dense(c.width, c.kv_heads * c.head_width))),
        value(register_module("self_attn.v_proj", dense(c.width, c.kv_heads * c.head_width))),
        mix(register_module("self_attn.o_proj", projection(c.heads * c.head_width, c))),
        gate(register_module("mlp.gate_proj", dense(c.width, c.mlp_width))),
        up(register_module("mlp.up_proj", dense(c.width, c.mlp_width))),
        down(register_module("mlp.down_proj", projection(c.mlp_width, c))) {}

  Variable forward(const Variable& in) override { return run(in, nullptr); }

  // [listing block]
  // With a cache, `in` holds only the positions that are new to it.
  Variable run(const Variable& in, KvCache* cache) {
    const Variable x = in + drop(attend(norm_1(in), cache));
    const Variable h = norm_2(x);
    return x + drop(down(c.activation(gate(h)) * up(h)));
  }

  Variable attend(const Variable& x, KvCache* cache) {
    const int64_t first = cache != nullptr ? cache->length() : 0;
    const Variable q = rotary(split_heads(query(x), c.heads), first);
    const Variable k = rotary(split_heads(key(x), c.kv_heads), first);
    const Variable v = split_heads(value(x), c.kv_heads);
    return mix(cache != nullptr ? cache->attend(q, k, v) : grouped_attention(q, k, v));
  }
  // [end]

  Config c;
  Rotary& rotary;
  nn::Dropout& drop;
  nn::RMSNorm &norm_1, &norm_2;
  nn::Linear &query, &key, &value, &mix, &gate, &up, &down;
};

struct Llama : LanguageModel {
  Llama(const Config& c, Rotary turns)
      : rotary(std::move(turns)),
        tokens(register_module("model.embed_tokens",
                               with_normal_weights(nn::Embedding(c.vocabulary, c.width)))),
        norm(register_module("model.norm", nn::RMSNorm(c.width, c.eps))) {
    for (int64_t i = 0; i < c.layers; ++i) {
      blocks.push_back(&register_module("model.layers." + std::to_string(i), Block(c, rotary)));
    }
    head = c.tied ? tokens.weight : register_module("lm_head", dense(c.width, c.vocabulary)).weight;
  }

  // [listing model]
  Variable forward(const Variable& text) override {
    Variable x = tokens(text);
    for (Block* block : blocks) x = block->forward(x);
    return linear(norm(x), head);
  }

  Variable extend(const Variable& text, std::vector<KvCache>& caches) override {
    Variable x = tokens(text);
    for (size_t i = 0; i < blocks.size(); ++i) x = blocks[i]->run(x, &caches.at(i));
    return linear(norm(slice(x, 1, -1, text.size(1))), head);
  }
  // [end]

  Rotary rotary;
  nn::Embedding& tokens;
  nn::RMSNorm& norm;
  std::vector<Block*> blocks;
  Variable head;
};

std::shared_ptr<nn::Module> build(const Settings& settings) {
  const Design& design = settings.design;
  const auto size = [&](const char* name) { return design.sizes.at(name); };
  if (size("heads") % size("kv-heads") != 0) {
    throw BadSettings(fmt::format("the {} heads cannot share {} heads of keys and values evenly",
                                  size("heads"), size("kv-heads")));
  }
  if (size("head-width") % 2 != 0) {
    throw BadSettings(fmt::format(
        "rotary positions turn pairs, so a head's width must be even, not {}", size("head-width")));
  }
  const Config config{.vocabulary = design.preparation().outputs,
                      .layers = size("layers"),
                      .width = size("width"),
                      .heads = size("heads"),
                      .kv_heads = size("kv-heads"),
                      .head_width = size("head-width"),
                      .mlp_width = size("mlp-width"),
                      .eps = design.numbers.at("norm-eps"),
                      .tied = design.choices.at("lm-head") == "tied",
                      .activation = make_activation(design),
                      .dropout = dropout_rate(settings)};
  return std::make_shared<Llama>(config, Rotary(design));
}

Design defaults(bool for_gpu) {
  Design design = language_design(for_gpu, "silu");
  for (const char* name : {"kv-heads", "head-width", "mlp-width"}) design.sizes[name] = kDerived;
  design.sizes["rope-context"] = 8192;
  design.choices["lm-head"] = "tied";
  design.numbers = {{"norm-eps", 1e-5f}, {"rope-theta", 10000}, {"rope-factor", 1}};
  return design;
}

void derive(Design& design) {
  derive_positions(design);
  auto& sizes = design.sizes;
  const int64_t heads = sizes["heads"];
  if (sizes["kv-heads"] == kDerived) sizes["kv-heads"] = heads % 2 == 0 ? heads / 2 : heads;
  if (sizes["head-width"] == kDerived) sizes["head-width"] = head_width(design);
  // Three matrices of 8/3 the width have as many weights as gpt's two of 4 times it.
  if (sizes["mlp-width"] == kDerived) sizes["mlp-width"] = round_up(8 * sizes["width"] / 3, 32);
}

}  // namespace

Recipe llama() {
  return {
      .name = "llama",
      .summary = "the same in today's design: RMSNorm, rotary positions, SwiGLU, grouped queries",
      .defaults = defaults(/*for_gpu=*/false),
      .build = build,
      .prepare = [](Settings settings) { return language_experiment(std::move(settings), build); },
      .for_gpu = defaults(/*for_gpu=*/true),
      .derive = derive,
      .reads = Reads::text,
  };
}

}  // namespace ddx::models
