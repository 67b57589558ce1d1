// The host's end of a UART, stepped once for each cycle of the design's clock.

#pragma once

#include <cstdint>
#include <deque>
#include <vector>

struct HostUart {
    double bit_cycles;  // need not be whole: the host has a clock of its own
    std::deque<uint8_t> to_board;
    double sending = -1, hearing = -1;  // cycles since the start bit of each, or -1
    unsigned heard = 0, bits_heard = 0;

    bool at_work() const { return !to_board.empty() || hearing >= 0; }

    // The level of the board's `rx` pin.
    bool drive() {
        if (to_board.empty()) return true;
        sending += 1;
        const int bit = int(sending / bit_cycles);
        const bool level = (0x200u | to_board.front() << 1) >> bit & 1;
        if (sending + 1 >= 10 * bit_cycles) {
            to_board.pop_front();
            sending = to_board.empty() ? -1 : sending - 10 * bit_cycles;
        }
        return level;
    }

    void listen(bool tx, std::vector<uint8_t>& to_host) {
        if (hearing < 0 && tx) return;
        hearing += 1;
        if (hearing < (bits_heard + 0.5) * bit_cycles) return;
        heard |= unsigned(tx) << bits_heard;
        if (++bits_heard < 10) return;
        if (tx) to_host.push_back(uint8_t(heard >> 1));
        hearing = -1;
        heard = bits_heard = 0;
    }
};
