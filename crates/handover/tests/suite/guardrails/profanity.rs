//! The profanity guardrail.

use handover::Guardrail;

use super::block_reason;

#[tokio::test]
async fn plain_and_disguised_swear_words_are_blocked() {
    let rude = [
        "this is fucking broken",
        "what a load of sh1t",
        "you BITCH!",
        "f*ck this",
    ];

    for text in rude {
        let reason = block_reason(Guardrail::profanity("polite"), text).await;
        assert!(reason.is_some(), "{text}");
    }
}

#[tokio::test]
async fn innocent_words_and_ids_are_allowed() {
    let innocent = [
        "Assess my class in Scunthorpe, Essex.",
        "Push it, kill the process, I hate this bug.",
        "Order #455, 8008 USD, xxx-1234, booking 8C8K4E, gift_card_1646646",
    ];

    for text in innocent {
        let reason = block_reason(Guardrail::profanity("polite"), text).await;
        assert_eq!(reason, None, "{text}");
    }
}
