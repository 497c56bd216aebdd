import { queue } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { drained } from '../support/apps.js';
import { orders, serve } from './support.js';

const LABEL = String.raw`[a-z_]+="([^"\\\n]|\\["\\n])*"`;
const LINE = new RegExp(`^(# (HELP|TYPE) beanpost_[a-z_]+ .+|beanpost_[a-z_]+\\{${LABEL}(,${LABEL})*\\} [\\d.e+-]+|)$`);

describe('/metrics', () => {
  it("is in Prometheus's format, whatever the names, with each series once", async () => {
    const odd = queue('say "a\\b",kind="x"');
    const { app, api } = await serve({ destinations: [odd] });
    await app.send(odd, 'x');
    const response = await api.call('GET', 'metrics');
    expect(response.headers.get('content-type')).toContain('version=0.0.4');
    const lines = (await response.text()).split('\n');
    expect(lines.filter((line) => !LINE.test(line))).toEqual([]);
    expect(lines).toContain(
      String.raw`beanpost_messages{provider="built-in",destination="say \"a\\b\",kind=\"x\"",kind="queue",state="current"} 1`,
    );
    const series = lines.filter((line) => line.startsWith('beanpost')).map((line) => line.replace(/ \S+$/, ''));
    expect(new Set(series).size).toBe(series.length);
  });

  it('counts outcomes, and durations in buckets that add up', async () => {
    const { app, api } = await serve();
    for (const total of [1, 2, -1]) await app.send(orders, { total });
    await drained(app, orders);
    const text = await api.text('metrics');
    const labels = 'bean="PlaceOrder",destination="orders"';
    expect(text).toContain(`beanpost_bean_messages_total{${labels},outcome="handled"} 2\n`);
    expect(text).toContain(`beanpost_bean_messages_total{${labels},outcome="parked"} 1\n`);
    expect(text).toContain('# TYPE beanpost_bean_handler_seconds histogram\n');
    expect(text).toContain(`beanpost_bean_handler_seconds_count{${labels}} 3\n`);
    const buckets = [...text.matchAll(/_bucket\{.*le="(.+?)".*\} (\d+)/g)];
    const counts = buckets.map(([, , count]) => Number(count));
    expect(counts).toEqual(counts.toSorted());
    expect(buckets.at(-1)?.slice(1)).toEqual(['+Inf', '3']);
  });
});
