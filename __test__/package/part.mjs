export default (total) => [{ zip: null, total }];
