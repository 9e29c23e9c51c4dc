// Makes a store of each cloud whose SDK is optional, which sends no request.
import { azureStore, gcsStore } from 'lancewright';

for (const open of [
  () => gcsStore('gs://bucket/a'),
  () => azureStore('az://container/a', { accountName: 'a1' }),
]) {
  try {
    open();
    console.log('ok');
  } catch (error) {
    console.log(error.message);
  }
}
