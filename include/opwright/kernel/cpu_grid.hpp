// A loop over several dimensions on the CPU: threads take tiles, and vectors the last dimension.
#pragma once

#include <cstddef>
#include <cstdint>

#include <opwright/kernel/cpu_lanes.hpp>
#include <opwright/kernel/cpu_loop.hpp>
#include <opwright/kernel/grid.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Cuts the last two dimensions into tiles, of which a thread can take `grain` indices.
struct Tiling {
  // A body that transposes touches one cache line for each column, and uses it in this many rows.
  // All those lines must stay in the cache, while other bodies stream best along wide rows.
  static constexpr int64_t kHighest = 16;
  static constexpr int64_t kWidest = 256;

  Tiling(Grid all, int64_t grain)
      : sizes(all),
        width(min(all.x, min(grain, kWidest))),
        height(min(all.y, min(grain / width, kHighest))),
        tiles{all.w, all.z, parts_in(all.y, height), parts_in(all.x, width)} {}

  Grid tile_at(int64_t number) const {
    const int64_t rows = number / tiles.x;
    const int64_t planes = rows / tiles.y;
    return {planes / tiles.z, planes % tiles.z, rows % tiles.y, number % tiles.x};
  }

  void advance(Grid& tile) const {
    if (++tile.x < tiles.x) return;
    tile.x = 0;
    if (++tile.y < tiles.y) return;
    tile.y = 0;
    if (++tile.z < tiles.z) return;
    tile.z = 0;
    ++tile.w;
  }

  Grid sizes;
  int64_t width;
  int64_t height;
  Grid tiles;
};

template <size_t Rank, class Body>
struct CpuGrid {
  static void run(const opwright_host& host, Grid sizes, int64_t grain, const Body& body) {
    const CpuGrid loop{Tiling(sizes, grain), body};
    const int64_t count = loop.tiling.tiles.count();
    CpuLoop::run(host, count, parts_in(count, max(sizes.count() / grain, 1)),
                 Clones<&run_tiles>::widest(), &loop);
  }

  OPWRIGHT_DETAIL_FLAT static void run_tiles(const void* shared, int64_t begin, int64_t end) {
    const Tiling tiling = static_cast<const CpuGrid*>(shared)->tiling;
    LocalCopy<Body> body = static_cast<const CpuGrid*>(shared)->body;
    for (Grid tile = tiling.tile_at(begin); begin < end; ++begin, tiling.advance(tile)) {
      const int64_t top = tile.y * tiling.height;
      const int64_t left = tile.x * tiling.width;
      const int64_t bottom = min(top + tiling.height, tiling.sizes.y);
      const int64_t right = min(left + tiling.width, tiling.sizes.x);
      for (int64_t y = top; y < bottom; ++y) {
        each_in_lanes(left, right, [&](int64_t x) OPWRIGHT_DETAIL_THIN {
          Grid{tile.w, tile.z, y, x}.pass_to<Rank>(body);
        });
      }
    }
  }

  Tiling tiling;
  const Body& body;
};

OPWRIGHT_END_DETAIL
