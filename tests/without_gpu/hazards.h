// What would go wrong on a real device. Each case is a line of the log that starts with HAZARD.

#pragma once

#include "device.h"

// In global capture mode these calls spoil a capture, whichever thread makes them.
int forbid_during_capture(const char* call) {
    auto held = lock();
    if (!device().capturing.empty()) log_line(format("HAZARD %s during capture", call));
    return cudaSuccess;
}

// An arena hands out the scratch space of captured graphs, so Chanter must keep its tensors out of all arenas. This
// also covers the kernels whose destinations are unknown.
void note_host_write(const Work& upload) {
    device().host_writes[upload.destination] = {upload.bytes, ++device().clock};
    if (!lies_in(device().own_blocks, upload.destination)) log_line("HAZARD upload into an arena: " + upload.description);
}

// The device reads an upload's source some time before the stream is next waited for.
void check_unchanged_source(const Work& upload) {
    if (upload.captured_source.compare(0, upload.bytes, upload.source, upload.bytes) != 0) {
        log_line("HAZARD source changed before its upload was waited for: " + upload.description);
    }
}

// Nothing orders a graph on another stream after Chanter's uploads, or before its downloads.
void check_stream(const Graph& graph, Stream stream) {
    if (!device().own_streams.count(stream)) log_line(format("HAZARD graph %d replayed on another stream", graph.id));
}

// CUDA's layer normalisation finds a row's scale and bias by one offset, so it needs them in one shape, which the CPU's
// does not. For other shapes the provider passes -1 as the rule for that offset, and the kernel reads the wrong rows.
void check_kernel_arguments(const std::string& name, void** arguments) {
    constexpr int ROWS = 4, BROADCAST = 9;
    if (name.find("cuApplyLayerNorm") == std::string::npos) return;
    if (*static_cast<int*>(arguments[BROADCAST]) == -1 && *static_cast<int*>(arguments[ROWS]) > 1) {
        log_line("HAZARD broadcast: a layer normalisation's scale and bias differ in shape");
    }
}

// A replay must not write over what the host put on the device after the capture. A node that writes exactly that
// range is taken to be filling its own output. Each host write is reported once.
void check_overwrite(const Graph& graph, const Work& node) {
    if (!on_device(node.destination)) return;
    auto& writes = device().host_writes;
    for (auto entry = writes.begin(); entry != writes.end();) {
        const auto& [start, write] = *entry;
        bool overlaps = start < node.destination + node.bytes && node.destination < start + write.bytes;
        bool own_output = start == node.destination && write.bytes == node.bytes;
        if (write.written_at > graph.captured_at && overlaps && !own_output) {
            log_line(format("HAZARD overwrite graph %d (%s) writes [%ld,+%zu) over host-written [%ld,+%zu)", graph.id,
                            node.description.c_str(), offset(node.destination), node.bytes, offset(start),
                            write.bytes));
            entry = writes.erase(entry);
        } else {
            ++entry;
        }
    }
}

// Up to eight bytes, as a device address if they are one.
std::string describe_word(const char* start, size_t available) {
    long word = 0;
    memcpy(&word, start, std::min(available, sizeof word));
    long place = offset(reinterpret_cast<void*>(word));
    return place < 0 ? format("%ld", word) : format("dev+%ld", place);
}

// A captured copy reads its host source again at each replay, so a change means that the buffer was reused.
void check_stale_source(const Graph& graph, Work& node) {
    const std::string& captured = node.captured_source;
    if (captured.empty() || node.reported_stale) return;
    auto changed = std::mismatch(captured.begin(), captured.end(), node.source).first;
    if (changed == captured.end()) return;
    node.reported_stale = true;
    size_t word = (changed - captured.begin()) / sizeof(long), at = word * sizeof(long);
    log_line(format("HAZARD stale-host graph %d: %s word %zu was %s, now %s", graph.id, node.description.c_str(), word,
                    describe_word(&captured[at], node.bytes - at).c_str(),
                    describe_word(node.source + at, node.bytes - at).c_str()));
}
