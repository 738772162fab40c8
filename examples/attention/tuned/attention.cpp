// The forward of attention. Each task is a panel of queries with a running softmax.
#include "attention.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>

#include <opwright/kernel.hpp>

using opwright::In, opwright::Out, opwright::bfloat16, opwright::float16, opwright::strided;

namespace tuned {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Job : Attention {
  Target out;
  float* lse;
};

class Worker {
 public:
  Worker(Context ctx, const Job& job)
      : job_(job),
        queries_(ctx, job, job.q.columns),
        keys_(ctx, job.simd, job.k, job.block_keys(), job.k.columns, /*padded=*/false),
        values_(ctx, job.simd, job.v, job.block_keys(), job.v.columns, /*padded=*/true),
        sums_(scratch_rows(ctx, job.simd, job.panel_queries(), job.v.columns)) {}

  void run(int64_t task) {
    const int64_t batch = task / job_.panels();
    // Later causal panels take longer, so they go first.
    const int64_t first = (job_.panels() - 1 - task % job_.panels()) * kPanelQueries;
    const Span panel{first, std::min(kPanelQueries, job_.q.rows - first)};
    if (is_finite(values_, job_.v[batch], job_.partly_hidden(panel))) return attend(batch, panel);
    for (int64_t query = first; query < panel.end(); ++query) attend(batch, {query, 1});
  }

 private:
  void attend(int64_t batch, Span panel) {
    const Routines& simd = job_.simd;
    queries_.load(job_.q[batch].slice(panel.first, panel.count), job_.scale());
    peak_.fill(-kInfinity);
    total_.fill(0);
    std::fill_n(sums_.data, panel.count * sums_.stride, 0.0F);

    const int64_t visible = job_.partly_hidden(panel).end();
    for (int64_t first = 0; first < visible; first += kBlockKeys) {
      const int64_t count = std::min(kBlockKeys, visible - first);
      const Rows<float> scores =
          queries_.times(keys_.read(job_.k[batch].slice(first, count)), count);
      hide_later_keys(job_.mask, scores, {first, count}, panel, -kInfinity);
      simd.advance_softmax(scores, count, panel.count, {peak_.data(), total_.data(), sums_});
      add_to_queries(simd, sums_, panel.count, scores,
                     values_.read(job_.v[batch].slice(first, count)), count);
    }

    for (int64_t i = 0; i < panel.count; ++i) {
      // A query that attends to nothing gives zeros, and an lse that makes every probability 0.
      const float total = total_[i];
      const int64_t query = panel.first + i;
      simd.write({sums_[i], 0}, total == 0 ? 0 : 1 / total, job_.out[batch].slice(query, 1));
      job_.lse[batch * job_.q.rows + query] = total == 0 ? kInfinity : peak_[i] + std::log(total);
    }
  }

  const Job& job_;
  Panel queries_;
  Reader keys_;
  Reader values_;
  Rows<float> sums_;
  std::array<float, kPanelQueries> peak_{};
  std::array<float, kPanelQueries> total_{};
};

void attention(Context ctx, const Job& job) {
  run_tasks<Worker>(ctx, job, job.threads(ctx), job.batches * job.panels());
}

}  // namespace
}  // namespace tuned

OPWRIGHT_CPU_KERNEL(tuned_attention, (In<T, "... n d", strided> q, In<T, "... m d", strided> k,
                                      In<T, "... m e", strided> v, Out<T, "... n e"> out,
                                      Out<float, "... n", opwright::saved_only> lse, bool causal,
                                      std::optional<double> scale, int64_t group, int64_t past)) {
  using tuned::matrices;
  const examples::Mask mask(k.size(1), causal, group, past);
  const tuned::Attention inputs{tuned::routines(), q.size(0), matrices(q), matrices(k),
                                matrices(v),       mask,      scale};
  tuned::attention(ctx, {inputs, matrices(out), lse.data()});
}

OPWRIGHT_LIBRARY(examples, m) {
  m.impl("attention").cpu(tuned_attention).dtypes<float, float16, bfloat16>();
}
