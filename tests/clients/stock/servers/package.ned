@namespace(stock);
