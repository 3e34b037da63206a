#include "minivisor/modules/traffic/meter.h"

/* Empties the cells of a ring that the periods after `from`, up to `to`, will use. */
static void advance(uint64_t *ring, uint64_t cells, uint64_t *sum, uint64_t from, uint64_t to)
{
    for (uint64_t period = from + 1; period <= to && period <= from + cells; period++) {
        *sum -= ring[period % cells];
        ring[period % cells] = 0;
    }
}

/* The address's entry, or else the oldest in its set, emptied. */
static struct seen *find(struct meter *meter, const struct as_address *address)
{
    uint32_t hash = 0;
    for (size_t i = 0; i < sizeof address->bytes; i++)
        hash = hash * 31 + address->bytes[i];
    struct seen *set = meter->seen[hash % METER_SETS], *oldest = set;
    for (struct seen *entry = set; entry < set + METER_WAYS; entry++) {
        if (as_address_equal(&entry->address, address))
            return entry;
        if (entry->until < oldest->until)
            oldest = entry;
    }
    *oldest = (struct seen){.address = *address};
    return oldest;
}

static void count_destination(struct meter *meter, const struct as_address *address,
                              uint64_t second)
{
    advance(meter->destinations, METER_SECONDS, &meter->destination_sum, meter->second, second);
    meter->second = second;
    struct seen *entry = find(meter, address);
    if (entry->until > second)
        meter->destinations[entry->until % METER_SECONDS]--;
    else
        meter->destination_sum++;
    entry->until = second + METER_SECONDS;
    meter->destinations[second % METER_SECONDS]++;
}

struct as_digest meter_count(struct meter *meter, const struct as_address *destination,
                             uint32_t size, uint64_t now_ms)
{
    uint64_t tick = now_ms / METER_TICK_MS;
    advance(meter->packets, METER_TICKS, &meter->packet_sum, meter->tick, tick);
    advance(meter->bytes, METER_TICKS, &meter->byte_sum, meter->tick, tick);
    meter->tick = tick;
    meter->packets[tick % METER_TICKS]++;
    meter->packet_sum++;
    meter->bytes[tick % METER_TICKS] += size;
    meter->byte_sum += size;
    count_destination(meter, destination, now_ms / 1000);
    return (struct as_digest){as_digest_encode(meter->packet_sum),
                              as_digest_encode(meter->byte_sum),
                              as_digest_encode(meter->destination_sum)};
}

bool meter_has_decayed(const struct meter *meter, uint64_t now_ms)
{
    return meter->destination_sum == 0 || now_ms / 1000 >= meter->second + METER_SECONDS;
}
