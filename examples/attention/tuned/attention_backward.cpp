// The backward of attention, in one pass that recomputes each block of probabilities once.
//
// Every query adds to the gradients of all keys. So a task is a whole batch, or where batches are
// too few for the threads, a share of its panels with sums of its own.
#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <optional>

#include <opwright/kernel.hpp>

#include "attention.hpp"

using opwright::In, opwright::Out, opwright::bfloat16, opwright::float16, opwright::strided;

namespace tuned {
namespace {

struct Job : Attention {
  Source grad_out;
  Source out;
  const float* lse;
  Target grad_q;
  int64_t shares = 1;        ///< Tasks per batch.
  Rows<float> key_sums{};    ///< A row per task and key.
  Rows<float> value_sums{};  ///< Likewise.
};

/// Adds to each key's row of `sums` the `rows` of the queries, weighted by its row of `weights`.
void add_to_keys(const Routines& simd, Rows<float> sums, int64_t keys, Rows<const float> weights,
                 Rows<const float> rows, int64_t queries) {
  simd.multiply({.rows = keys,
                 .columns = sums.stride,
                 .depth = queries,
                 .a = weights.data,
                 .a_row_stride = weights.stride,
                 .b = rows,
                 .c = sums,
                 .accumulate = true});
}

class Worker {
 public:
  Worker(Context ctx, const Job& job)
      : job_(job),
        simd_(job.simd),
        query_panel_(ctx, job, job.q.columns),
        grad_panel_(ctx, job, job.v.columns),
        queries_(ctx, simd_, job.q, job.panel_queries(), job.q.columns, /*padded=*/true),
        grads_(ctx, simd_, job.grad_out, job.panel_queries(), job.v.columns, /*padded=*/true),
        outs_(ctx, simd_, job.out, job.panel_queries(), job.v.columns, /*padded=*/false),
        keys_(ctx, simd_, job.k, job.block_keys(), job.k.columns, /*padded=*/true),
        values_(ctx, simd_, job.v, job.block_keys(), job.v.columns, /*padded=*/false),
        query_sums_(scratch_rows(ctx, simd_, job.panel_queries(), job.q.columns)) {}

  void run(int64_t task) {
    const int64_t batch = task / job_.shares;
    key_sums_ = cleared_sums(job_.key_sums, task);
    value_sums_ = cleared_sums(job_.value_sums, task);
    for (int64_t index = task % job_.shares; index < job_.panels(); index += job_.shares) {
      const int64_t first = index * kPanelQueries;
      const Span panel{first, std::min(kPanelQueries, job_.q.rows - first)};
      if (can_hide_rows(batch, panel)) {
        differentiate(batch, panel);
      } else {
        for (int64_t query = first; query < panel.end(); ++query) differentiate(batch, {query, 1});
      }
    }
  }

 private:
  Rows<float> cleared_sums(Rows<float> all, int64_t task) const {
    float* first = all[task * job_.k.rows];
    std::fill_n(first, job_.k.rows * all.stride, 0.0F);
    return {first, all.stride};
  }

  bool can_hide_rows(int64_t batch, Span panel) const {
    const Span hidden = job_.partly_hidden(panel);
    return hidden.count == 0 ||
           (is_finite(queries_, job_.q[batch], panel) && is_finite(keys_, job_.k[batch], hidden) &&
            is_finite(grads_, job_.grad_out[batch], panel));
  }

  void differentiate(int64_t batch, Span panel) {
    const Source q = job_.q[batch].slice(panel.first, panel.count);
    const Source grad_out = job_.grad_out[batch].slice(panel.first, panel.count);
    query_panel_.load(q, job_.scale());
    grad_panel_.load(grad_out, 1);
    const Rows<const float> queries = queries_.read(q);
    const Rows<const float> grads = grads_.read(grad_out);
    const Rows<const float> outs = outs_.read(job_.out[batch].slice(panel.first, panel.count));

    std::copy_n(job_.lse + batch * job_.q.rows + panel.first, panel.count, lse_.data());
    for (int64_t i = 0; i < panel.count; ++i) {
      simd_.dots({1, 1, grad_out.columns, {grads[i], 0}, {outs[i], 0}, {&mean_grad_[i], 0}});
    }
    std::fill_n(query_sums_.data, panel.count * query_sums_.stride, 0.0F);

    const int64_t visible = job_.partly_hidden(panel).end();
    for (int64_t first = 0; first < visible; first += kBlockKeys) {
      add_block(batch, {first, std::min(kBlockKeys, visible - first)}, panel, queries, grads);
    }
    simd_.write(query_sums_, job_.scale(), job_.grad_q[batch].slice(panel.first, panel.count));
  }

  void add_block(int64_t batch, Span block, Span panel, Rows<const float> queries,
                 Rows<const float> grads) const {
    const auto [first, count] = block;
    const Rows<const float> keys = keys_.read(job_.k[batch].slice(first, count));
    const Rows<const float> values = values_.read(job_.v[batch].slice(first, count));
    const Rows<float> weights = query_panel_.times(keys, count);
    const Rows<float> grad_scores = grad_panel_.times(values, count);
    simd_.softmax_gradient(weights, grad_scores.data, count, lse_.data(), mean_grad_.data());
    hide_later_keys(job_.mask, weights, block, panel, 0);
    hide_later_keys(job_.mask, grad_scores, block, panel, 0);
    add_to_keys(simd_, {value_sums_[first], value_sums_.stride}, count, weights, grads,
                panel.count);
    add_to_keys(simd_, {key_sums_[first], key_sums_.stride}, count, grad_scores, queries,
                panel.count);
    add_to_queries(simd_, query_sums_, panel.count, grad_scores, keys, count);
  }

  const Job& job_;
  const Routines& simd_;
  Panel query_panel_;
  Panel grad_panel_;
  Reader queries_;
  Reader grads_;
  Reader outs_;
  Reader keys_;
  Reader values_;
  Rows<float> query_sums_;
  Rows<float> key_sums_{};
  Rows<float> value_sums_{};
  std::array<float, kPanelQueries> lse_{};
  std::array<float, kPanelQueries> mean_grad_{};
};

/// Where the tasks sum `grad`: in itself, if that can hold the sums.
Rows<float> sums_for(Context ctx, const Job& job, const Target& grad) {
  if (job.shares == 1 && holds_float_rows(grad, job.simd.lanes)) {
    return {reinterpret_cast<float*>(grad.data), grad.columns};
  }
  return scratch_rows(ctx, job.simd, job.batches * job.shares * grad.rows, grad.columns);
}

/// Adds up the shares of each batch in a fixed order, so that timing cannot change the result.
void gather(Context ctx, const Job& job, Rows<float> sums, float factor, const Target& grad) {
  const int64_t keys = job.k.rows;
  ctx.parallel_for(job.batches * keys, [&](int64_t index) {
    const int64_t batch = index / keys;
    const int64_t key = index % keys;
    float* total = sums[batch * job.shares * keys + key];
    for (int64_t share = 1; share < job.shares; ++share) {
      const float* part = total + share * keys * sums.stride;
      std::transform(total, total + grad.columns, part, total, std::plus());
    }
    job.simd.write({total, 0}, factor, grad[batch].slice(key, 1));
  });
}

void attention_backward(Context ctx, Job job, const Target& grad_k, const Target& grad_v) {
  if (job.batches == 0) return;
  const int64_t threads = job.threads(ctx);
  job.shares = std::max<int64_t>(std::min(pieces(threads, job.batches), job.panels()), 1);
  job.key_sums = sums_for(ctx, job, grad_k);
  job.value_sums = sums_for(ctx, job, grad_v);
  run_tasks<Worker>(ctx, job, threads, job.batches * job.shares);
  gather(ctx, job, job.key_sums, job.scale(), grad_k);
  gather(ctx, job, job.value_sums, 1, grad_v);
}

}  // namespace
}  // namespace tuned

OPWRIGHT_CPU_KERNEL(tuned_attention_backward,
                    (In<T, "... n e", strided> grad_out, In<T, "... n d", strided> q,
                     In<T, "... m d", strided> k, In<T, "... m e", strided> v,
                     In<T, "... n e", strided> out, In<float, "... n"> lse,
                     Out<T, "... n d"> grad_q, Out<T, "... m d"> grad_k, Out<T, "... m e"> grad_v,
                     bool causal, std::optional<double> scale, int64_t group, int64_t past)) {
  using tuned::matrices;
  const examples::Mask mask(k.size(1), causal, group, past);
  const tuned::Attention inputs{tuned::routines(), q.size(0), matrices(q), matrices(k),
                                matrices(v),       mask,      scale};
  tuned::attention_backward(
      ctx, {inputs, matrices(grad_out), matrices(out), lse.data(), matrices(grad_q)},
      matrices(grad_k), matrices(grad_v));
}

OPWRIGHT_LIBRARY(examples, m) {
  m.impl("attention_backward").cpu(tuned_attention_backward).dtypes<float, float16, bfloat16>();
}
