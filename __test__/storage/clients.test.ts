// The clients that are made from a configuration or the environment.
import { write } from 'lancewright';
import { AZURE, CLOUDS } from '../support/clouds';
import { ids } from '../support/datasets';
import { runScript } from '../support/node';

describe.each(CLOUDS)('on $label', (cloud) => {
  const { freshUrl, faulty, store, environmentOf } = cloud;

  test('a configuration keeps its client until it changes', async () => {
    const [first, second] = [await faulty(), await faulty()];
    const config = structuredClone(first.config);
    const used = store(freshUrl(), config);
    await used.head('a');
    expect(store(freshUrl(), config).capabilities.service).toBe(used.capabilities.service);
    await store(freshUrl(), Object.assign(config, second.config)).head('a');
    expect([first.requests.length, second.requests.length]).toEqual([1, 1]);
  });

  test('a change of the environment reaches the next store', async () => {
    const proxies = [await faulty(), await faulty()];
    const script = `for (const variables of args.environments) {
      Object.assign(process.env, variables);
      await lw[args.option + 'Store'](args.url).head('a');
    }`;
    const environments = proxies.map(({ config }) => environmentOf(config));
    const end = await runScript(script, { environments, option: cloud.option, url: freshUrl() });
    expect([end.status, ...proxies.map(({ requests }) => requests.length)]).toEqual([0, 1, 1]);
  });
});

test.each([undefined, '', { token: 'secret' }])(
  'a sasToken function that gives %j is refused',
  async (token) => {
    const azure = { endpoint: AZURE.config.endpoint, sasToken: async () => token as string };
    await expect(write(AZURE.freshUrl(), ids(1), { azure })).toFailWith(
      'INVALID_ARGUMENT',
      /^(?!.*secret).*sasToken/,
    );
  },
);
